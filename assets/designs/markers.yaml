description: >-
  The BC paper's marker genes and marker peaks of each cluster, with their ratios and distances.
replicates: 1
modes: paired
multiome: {cells: 100%}
methods: bc_scanpy
metrics: [markers, ari, cluster_accuracy]
clustering: {algorithms: leiden}
