  core::num::Wrapping<u32>:
    size: 4
    kind: unsigned
    classes: [real, standard_atomic]
    names:
      wrap32: {}
