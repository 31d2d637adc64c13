"""The one kind of chart that all pages use. It is drawn here as SVG; static/charts.js shows its values."""
