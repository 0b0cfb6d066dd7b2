"""The statistics, figures and HTML pages of the reports."""
