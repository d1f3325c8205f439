//! The stub file from which editors and type checkers know the generated methods.

use std::fmt::Write;

use symheap_spec::{Form, Primitive, Spec};

use super::{docstring, takes_dtype, types};
use crate::rust::signature::{MethodSignature, Parameter, Returns};

const IMPORTS: &str = "\
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

from numpy.typing import NDArray

from symheap._native import Cmp, Signal, Sym, _Dest, _Dtype, _Number, _Numbers, _Source
";

pub(crate) fn generate(spec: &Spec) -> String {
    let names: Vec<_> = types::all(spec).iter().map(|ty| format!("{:?}", ty.name)).collect();
    let mut text = format!(
        "{IMPORTS}\nDtypeName: TypeAlias = Literal[{}]\n\nclass Operations:\n",
        names.join(", ")
    );
    for operation in &spec.operations {
        for (form, name) in operation.methods() {
            let signature = MethodSignature::of(operation, form);
            let mut parameters = String::from("self");
            for &(name, parameter) in &signature.parameters {
                _ = write!(parameters, ", {name}: {}", annotation(parameter));
            }
            if takes_dtype(operation) {
                parameters += ", *, dtype: _Dtype | None = None";
            }
            let may_be_enqueued = operation.forms.contains(&Form::Stream)
                && matches!(operation.primitive, Primitive::Watch { .. });
            let result = if may_be_enqueued { "int | None" } else { result(signature.returns) };
            // The doc is the user's text.
            let doc = docstring(operation, form)
                .replace('\\', r"\\")
                .replace('"', "\\\"")
                .replace("\n\n", "\n\n        ");
            _ = writeln!(
                text,
                "    def {name}({parameters}) -> {result}:\n        \"\"\"{doc}\n        \"\"\""
            );
        }
    }
    text
}

fn annotation(parameter: Parameter) -> &'static str {
    match parameter {
        Parameter::Symmetric | Parameter::SymRef | Parameter::Flag => "Sym",
        Parameter::Source | Parameter::StridedSource | Parameter::Values | Parameter::Array => {
            "_Source"
        }
        Parameter::Dest | Parameter::StridedDest | Parameter::Slot => "_Dest",
        Parameter::Value => "_Number",
        Parameter::Number => "int",
        Parameter::Numbers => "_Numbers",
        Parameter::Cmp => "Cmp",
        Parameter::Skip => "Sequence[bool] | NDArray[Any] | None",
        Parameter::Signal => "Signal",
    }
}

fn result(returns: Returns) -> &'static str {
    match returns {
        Returns::Nothing => "None",
        Returns::Value => "Any",
        Returns::Values | Returns::Array => "NDArray[Any]",
        Returns::Truth => "bool",
        Returns::Number => "int",
        Returns::MaybeNumber => "int | None",
        Returns::Numbers => "list[int]",
    }
}
