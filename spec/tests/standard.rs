//! Checks the spec against OpenSHMEM 1.6's tables. This is the only other list of types.

use std::collections::BTreeSet;

use symheap_spec::{Form, Spec};

const ATOMIC: &str =
    "int long longlong uint ulong ulonglong int32 int64 uint32 uint64 size ptrdiff";
const NARROW: &str = "char schar short uchar ushort int8 int16 uint8 uint16";
const FLOATS: &str = "float double longdouble";
const BITWISE_ATOMIC: &str = "uint ulong ulonglong int32 int64 uint32 uint64";

#[test]
fn the_standard_grants_are_those_of_the_standard() {
    let table: &[(&str, &[&str])] = &[
        ("put get p g iput iget ibput ibget put_signal", &[ATOMIC, NARROW, FLOATS]),
        ("broadcast collect fcollect alltoall alltoalls", &[ATOMIC, NARROW, FLOATS]),
        ("atomic_fetch atomic_set atomic_swap", &[ATOMIC, "float double"]),
        ("atomic_compare_swap atomic_inc atomic_fetch_inc atomic_add atomic_fetch_add", &[ATOMIC]),
        (
            "atomic_and atomic_or atomic_xor atomic_fetch_and atomic_fetch_or atomic_fetch_xor",
            &[BITWISE_ATOMIC],
        ),
        ("signal_set signal_add signal_fetch signal_wait_until", &["uint64"]),
        ("wait_until wait_until_all wait_until_any wait_until_some", &[ATOMIC, "short ushort"]),
        (
            "wait_until_all_vector wait_until_any_vector wait_until_some_vector",
            &[ATOMIC, "short ushort"],
        ),
        (
            "test test_all test_any test_some test_all_vector test_any_vector test_some_vector",
            &[ATOMIC, "short ushort"],
        ),
        ("min_reduce max_reduce", &[ATOMIC, NARROW, FLOATS]),
        (
            "sum_reduce prod_reduce sum_inscan sum_exscan",
            &[ATOMIC, NARROW, FLOATS, "complexf complexd"],
        ),
        (
            "and_reduce or_reduce xor_reduce",
            &[BITWISE_ATOMIC, "uchar ushort int8 int16 uint8 uint16 size"],
        ),
    ];
    let mut expected = BTreeSet::new();
    for (operations, names) in table {
        for operation in operations.split(' ') {
            expected.extend(
                names.iter().flat_map(|names| names.split(' ')).map(|name| (operation, name)),
            );
        }
    }

    let spec = Spec::builtin().unwrap();
    let mut granted = BTreeSet::new();
    for (_, name) in spec.names() {
        let standard =
            spec.operations.iter().filter(|operation| operation.is_standard(name, Form::Blocking));
        granted.extend(standard.map(|operation| (operation.name.as_str(), name.name.as_str())));
    }
    assert_eq!(Vec::from_iter(granted.symmetric_difference(&expected)), [&("", ""); 0]);
}
