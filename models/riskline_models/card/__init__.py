"""The model card: a report as HTML, whole or in parts that the console embeds."""
