"""One flat record at a time, for Salesforce, Power Platform and their like."""
