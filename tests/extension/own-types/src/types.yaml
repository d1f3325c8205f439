version: 1
types:
  NodeId:
    size: 8
    kind: opaque
    classes: [transfer, atomic_access, atomic_compare]
  Fixed:
    size: 4
    kind: signed
    classes: [transfer, atomic_add, sum]
    values: [65536, -32768]
