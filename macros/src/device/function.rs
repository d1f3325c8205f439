//! The function templates that each of the spec's primitives has in kernels.

use symheap_spec::{
    AtomicOperator, AtomicSpec, Form, Layout, Operand, OperationSpec, Primitive, WaitGoal,
};

use crate::c_syntax::{
    BOOL, COMPARISON, CParameter, CType, ELEMENT, INT, SIGNAL_OPERATOR, SIZE, UINT64, VOID,
};

const DEST: CParameter = ELEMENT.pointer().named("dest");
const SOURCE: CParameter = ELEMENT.const_pointer().named("source");
const COUNT: CParameter = SIZE.named("count");
const VALUE: CParameter = ELEMENT.named("value");
const WORD: CParameter = ELEMENT.const_pointer().named("word");
const CMP: CParameter = COMPARISON.named("cmp");
const PE: CParameter = INT.named("pe");

/// Who makes a call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Callers {
    /// One thread.
    Thread,
    /// A thread, a wave or a workgroup: by default a thread.
    Group,
    /// Such a group on each member of the team: by default a workgroup.
    Collective,
}

/// A function template of the device library, for elements `T`.
#[derive(Clone)]
pub(crate) struct DeviceFunction<'a> {
    pub(crate) name: String,
    pub(crate) callers: Callers,
    pub(super) returns: CType,
    /// The team is not among them. It comes last, and may be left out.
    pub(crate) parameters: Vec<CParameter<'a>>,
    pub(crate) takes_team: bool,
    /// A C++ expression.
    pub(super) body: String,
}

/// The device library's functions for `operation`: none, the blocking one, or that and its `_nbi` form.
pub(crate) fn functions(operation: &OperationSpec) -> Vec<DeviceFunction<'_>> {
    let Some(blocking) = blocking(operation).filter(|_| operation.forms.contains(&Form::Device))
    else {
        return Vec::new();
    };
    let nonblocking = operation.forms.contains(&Form::Nonblocking).then(|| {
        let mut function = DeviceFunction { returns: VOID, ..blocking.clone() };
        function.name += "_nbi";
        if blocking.returns != VOID {
            function.parameters.insert(0, ELEMENT.pointer().named("fetched"));
            function.body = format!("*fetched = {}", blocking.body);
        } else if blocking.callers == Callers::Group {
            function.body = transfer_body(operation, &blocking.parameters, false);
        }
        function
    });
    std::iter::once(blocking).chain(nonblocking).collect()
}

fn blocking(operation: &OperationSpec) -> Option<DeviceFunction<'_>> {
    // Waits look at this PE's own words, so they take no team.
    let takes_team = !matches!(operation.primitive, Primitive::Peek | Primitive::Watch { .. });
    let function = |callers, returns, parameters, body| {
        let name = operation.name.clone();
        DeviceFunction { name, callers, returns, parameters, takes_team, body }
    };
    // A function that passes the team, its parameters and then `more` to `callee`.
    let forward = |callers, returns, parameters: &[CParameter<'static>], callee: &str| {
        let team = takes_team.then_some("team").into_iter();
        let arguments = Vec::from_iter(team.chain(parameters.iter().map(|each| each.name)));
        let body = format!("engine::{callee}({})", arguments.join(", "));
        function(callers, returns, parameters.to_vec(), body)
    };
    let transfer = |parameters: &[_]| {
        let parameters = [&[DEST, SOURCE, COUNT], parameters].concat();
        let body = transfer_body(operation, &parameters, true);
        function(Callers::Group, VOID, parameters, body)
    };
    let collective =
        |callee: &str| forward(Callers::Collective, VOID, &[DEST, SOURCE, COUNT], callee);
    let reduce = |operator, extent| {
        collective(&format!(
            "reduce<Group, engine::Operator::{operator:?}, engine::Extent::{extent}>"
        ))
    };
    Some(match operation.primitive {
        Primitive::Put(Layout::Contiguous) | Primitive::Get(Layout::Contiguous) => transfer(&[PE]),
        Primitive::PutSignal => {
            let (flag, signal) = (UINT64.pointer().named("flag"), UINT64.named("signal"));
            transfer(&[flag, signal, SIGNAL_OPERATOR.named("op"), PE])
        }
        Primitive::Store => forward(Callers::Thread, VOID, &[DEST, VALUE, PE], "store"),
        Primitive::Load => forward(Callers::Thread, ELEMENT, &[SOURCE, PE], "load"),
        Primitive::Peek => forward(Callers::Group, ELEMENT, &[WORD], "peek<Group>"),
        Primitive::Atomic(ref atomic) => {
            let (parameters, body) = atomic_call(atomic);
            function(Callers::Thread, if atomic.fetch { ELEMENT } else { VOID }, parameters, body)
        }
        Primitive::Watch { blocks, goal: None, .. } => {
            let (returns, callee) = if blocks { (ELEMENT, "wait") } else { (BOOL, "test") };
            forward(Callers::Thread, returns, &[WORD, CMP, VALUE], callee)
        }
        Primitive::Watch { blocks, goal: Some(goal), vector } => {
            let (returns, parameters, body) = wait_set_call(blocks, goal, vector);
            function(Callers::Thread, returns, parameters, body)
        }
        Primitive::Broadcast => {
            let parameters = [DEST, SOURCE, COUNT, INT.named("root")];
            forward(Callers::Collective, VOID, &parameters, "broadcast<Group>")
        }
        Primitive::Fcollect => collective("fcollect<Group>"),
        Primitive::Alltoall => collective("alltoall<Group>"),
        Primitive::Reduce(operator) => reduce(operator, "All"),
        Primitive::Scan { operator, inclusive } => {
            reduce(operator, if inclusive { "Inclusive" } else { "Exclusive" })
        }
        _ => return None,
    })
}

/// The body of a put or a get. One that `blocks` returns once its local side is the caller's again.
fn transfer_body(operation: &OperationSpec, parameters: &[CParameter], blocks: bool) -> String {
    let callee = match operation.primitive {
        Primitive::Get(_) => "get",
        Primitive::PutSignal => "put_signal",
        _ => "put",
    };
    let arguments = Vec::from_iter(parameters.iter().map(|each| each.name)).join(", ");
    format!("engine::{callee}<Group, {blocks}>(team, {arguments})")
}

/// The parameters and the body of an atomic operation.
fn atomic_call(atomic: &AtomicSpec) -> (Vec<CParameter<'_>>, String) {
    let target = match atomic.operator {
        AtomicOperator::None => ELEMENT.const_pointer(),
        _ => ELEMENT.pointer(),
    };
    let (mut parameters, mut operands) = (vec![target.named("target")], String::new());
    for operand in &atomic.operands {
        operands += &match operand {
            Operand::Parameter(name) => {
                parameters.push(ELEMENT.named(name));
                format!("{name}, ")
            }
            Operand::Constant(n) => format!("engine::whole<T>({n}), "),
        };
    }
    parameters.push(PE);
    let callee = match (atomic.operator, atomic.fetch) {
        (AtomicOperator::None, _) => "load".into(),
        (AtomicOperator::Replace, false) => "set".into(),
        (AtomicOperator::Replace, true) => "swap".into(),
        (AtomicOperator::CompareSwap, _) => "compare_swap".into(),
        (AtomicOperator::Combine(operator), false) => {
            format!("combine<engine::Operator::{operator:?}>")
        }
        (AtomicOperator::Combine(operator), true) => {
            format!("fetch_combine<engine::Operator::{operator:?}>")
        }
    };
    (parameters, format!("engine::{callee}(team, target, {operands}pe)"))
}

/// The result, the parameters and the body of a wait or test on several words.
fn wait_set_call(
    blocks: bool,
    goal: WaitGoal,
    vector: bool,
) -> (CType, Vec<CParameter<'static>>, String) {
    let (set, values) = match vector {
        true => ("wait_vector", ELEMENT.const_pointer().named("values")),
        false => ("wait_set", VALUE),
    };
    let (returns, indices) = match goal {
        WaitGoal::All => (if blocks { VOID } else { BOOL }, None),
        WaitGoal::Any => (SIZE, None),
        WaitGoal::Some => (SIZE, Some(SIZE.pointer().named("indices"))),
    };
    let words = [ELEMENT.const_pointer().named("words"), COUNT];
    let condition = [INT.const_pointer().named("status"), CMP, values];
    let body = format!(
        "engine::{set}(words, count, status, cmp, {}).template {}<{blocks}>({})",
        values.name,
        goal.word(),
        indices.map_or("", |indices| indices.name),
    );
    (returns, [&words, indices.as_slice(), &condition].concat(), body)
}
