"""Each paper's reported figures, beside ours under its protocol and on untouched rows."""
