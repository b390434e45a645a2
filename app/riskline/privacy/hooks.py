from riskline.chores import chore
from riskline.privacy.retention import apply_retention

chore(seconds=3_600)(apply_retention)
