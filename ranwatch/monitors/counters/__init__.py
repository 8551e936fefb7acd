"""What the KPI and handover outage monitors share."""
