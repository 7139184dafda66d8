"""`methods.md`: what ran, in the words of a paper. Users' text in it stays text."""

from evenband.report.formats import markdown_text
from evenband.report.methods import analysis, models, signal
from evenband.report.methods.references import cited_in
from evenband.results.scores import Results
from evenband.settings import KeyValues

_PREFACE = (
    "evenband wrote this from the run in this folder. Copy it, and add what it cannot know: the "
    "participants, ethics approval, equipment, paradigm, and the source of any data or weights."
)


def methods(content: Results, dataset: KeyValues | None, is_decoder: bool, is_audited: bool) -> str:
    """`dataset` is from `data.json`, which a decoder's folder lacks."""
    parts = {
        "Data": signal.data(content, dataset),
        "Exclusions": signal.exclusions(content, dataset),
        "Preprocessing": signal.preprocessing(content),
        "Models": models.models(content),
        "Controls": models.controls(content),
        "Validation": analysis.validation(content, is_decoder),
        "Statistics": analysis.statistics(content),
        "What drives the models": analysis.explanation(content),
        "Evoked responses": analysis.evoked_responses(content),
        "Frequency audit": [analysis.AUDIT] * is_audited,
        "Software versions": analysis.software(content),
    }
    text = f"# Methods\n\n> {_PREFACE}\n"
    for title, sentences in parts.items():
        if paragraph := markdown_text(" ".join(sentences)):
            text += f"\n## {title}\n\n{paragraph}\n"
    return text + "\n## References\n\n" + "".join(f"- {entry}\n" for entry in cited_in(text))
