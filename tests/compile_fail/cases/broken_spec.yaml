version: 1
types:
  Id:
    size: 8
    kind: float
    classes: [atomic_bitwise, atomic_compar]
    colour: red
  std::num::Wrapping<u32>: { size: 4, kind: unsigned }
