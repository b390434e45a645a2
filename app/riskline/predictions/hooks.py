from riskline.chores import chore
from riskline.predictions.indexing import index_some

chore(seconds=0.1)(index_some)
