from riskline.chores import chore
from riskline.predictions.indexing import index_some

chore(seconds=0.5)(index_some)
