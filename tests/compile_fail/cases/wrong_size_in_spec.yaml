version: 1
types:
  Id: { size: 8, kind: unsigned, classes: [atomic_compare] }
