"""A run as pages: `report.html`, and the parts that the auditors' server shows."""
