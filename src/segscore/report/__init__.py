"""From plain data to text, CSV, plots and the HTML report. It computes no score."""
