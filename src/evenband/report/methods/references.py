"""The works that a methods section may cite, by how it cites them."""

_REFERENCES = {
    "Barachant et al., 2012": "Barachant A, Bonnet S, Congedo M, Jutten C (2012). Multiclass "
    "brain-computer interface classification by Riemannian geometry. IEEE Transactions on "
    "Biomedical Engineering 59, 920-928. doi:10.1109/TBME.2011.2172210",
    "Bayle et al., 2020": "Bayle P, Bayle A, Janson L, Mackey L (2020). Cross-validation "
    "confidence intervals for test error. NeurIPS 33, 16339-16350. arXiv:2007.12671",
    "Bell and McCaffrey, 2002": "Bell RM, McCaffrey DF (2002). Bias reduction in standard errors "
    "for linear regression with multi-stage samples. Survey Methodology 28, 169-181.",
    "Chen et al., 2015": "Chen X, et al. (2015). Filter bank canonical correlation analysis for "
    "implementing a high-speed SSVEP-based brain-computer interface. Journal of Neural "
    "Engineering 12, 046008. doi:10.1088/1741-2560/12/4/046008",
    "Ding et al., 2025": "Ding Y, et al. (2025). BrainPro: Process-conditioned pretraining with "
    "topographic retrieval for large EEG models. arXiv:2509.22050",
    "Geurts et al., 2006": "Geurts P, Ernst D, Wehenkel L (2006). Extremely randomized trees. "
    "Machine Learning 63, 3-42. doi:10.1007/s10994-006-6226-1",
    "Gramfort et al., 2013": "Gramfort A, et al. (2013). MEG and EEG data analysis with "
    "MNE-Python. Frontiers in Neuroscience 7, 267. doi:10.3389/fnins.2013.00267",
    "Gratton et al., 1983": "Gratton G, Coles MGH, Donchin E (1983). A new method for off-line "
    "removal of ocular artifact. Electroencephalography and Clinical Neurophysiology 55, 468-484. "
    "doi:10.1016/0013-4694(83)90135-9",
    "Haufe et al., 2014": "Haufe S, et al. (2014). On the interpretation of weight vectors of "
    "linear models in multivariate neuroimaging. NeuroImage 87, 96-110. "
    "doi:10.1016/j.neuroimage.2013.10.067",
    "Hu et al., 2021": "Hu EJ, et al. (2021). LoRA: Low-rank adaptation of large language models. "
    "arXiv:2106.09685",
    "Hyvärinen, 1999": "Hyvärinen A (1999). Fast and robust fixed-point algorithms for independent "
    "component analysis. IEEE Transactions on Neural Networks 10, 626-634. doi:10.1109/72.761722",
    "Maris and Oostenveld, 2007": "Maris E, Oostenveld R (2007). Nonparametric statistical testing "
    "of EEG- and MEG-data. Journal of Neuroscience Methods 164, 177-190. "
    "doi:10.1016/j.jneumeth.2007.03.024",
    "Newcombe, 2006": "Newcombe RG (2006). Confidence intervals for an effect size measure based "
    "on the Mann-Whitney statistic. Part 2: Asymptotic methods and evaluation. Statistics in "
    "Medicine 25, 559-573. doi:10.1002/sim.2324",
    "Rivet et al., 2009": "Rivet B, Souloumiac A, Attina V, Gibert G (2009). xDAWN algorithm to "
    "enhance evoked potentials: application to brain-computer interface. IEEE Transactions on "
    "Biomedical Engineering 56, 2035-2043. doi:10.1109/TBME.2009.2012869",
    "Wilson, 1927": "Wilson EB (1927). Probable inference, the law of succession, and statistical "
    "inference. Journal of the American Statistical Association 22, 209-212. "
    "doi:10.1080/01621459.1927.10502953",
    "Zhang et al., 2026": "Zhang, Jiang, Zhang, et al. (2026). EEG-PRIME: Prototype-aligned "
    "representation learning with multi-level conditioning for EEG decoding.",
    "arXiv:2608.01898": "Understanding and correcting low-frequency bias in EEG foundation model "
    "(2026). arXiv:2608.01898",
}


def cited_in(text: str) -> list[str]:
    return [entry for citation, entry in _REFERENCES.items() if citation in text]
