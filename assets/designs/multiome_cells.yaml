description: >-
  Scenario 1 of Lee et al.: does adding multiome cells help to annotate scRNA and snATAC cells,
  and how many are enough?
replicates: 5
modes: [unpaired, multiome-split, multiome-guided]
# Close to the fractions of their bone marrow grid: 1,000 + 1,000 and 1,000 to 4,000 of 6,740 cells.
scRNA: {cells: 15%}
snATAC: {cells: 15%}
multiome: {cells: [15%, 30%, 60%]}
