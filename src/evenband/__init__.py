"""From a folder of raw EEG to a pretrained foundation model, an honest score and an audit."""
