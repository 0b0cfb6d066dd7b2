description: The least that still fans out over conditions, replicates and modes.
replicates: 2
scRNA: {cells: 200}
snATAC: {cells: 200}
multiome: {cells: [200, 400]}
