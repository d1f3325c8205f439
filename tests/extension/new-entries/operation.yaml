  atomic_dec:
    class: atomic_count
    primitive: atomic
    operator: sum
    operands: [-1]
    forms: [blocking, context, stream, device]
    doc: Subtracts one from `target` on PE `pe`.
