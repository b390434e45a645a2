"""FHIR R4: a mapping turns a chart into a record, and the answer into a RiskAssessment."""
