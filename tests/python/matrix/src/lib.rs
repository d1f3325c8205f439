//! The matrix's cells and checks as a Python module. They reach symheap only through the Python
//! object that they are given, which is in `matrix_job.py`.

use std::sync::LazyLock;

use pyo3::IntoPyObjectExt;
use pyo3::call::PyCallArgs;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};
use symheap_matrix::{AnyArgument, Cell, FrontEnd, Span};
use symheap_spec::Spec;

/// A cell's route is its method's name. Python has no distributed arrays, and so no batches.
static CELLS: LazyLock<Vec<Cell<String>>> = LazyLock::new(|| {
    let spec = Spec::builtin().expect("the build has checked it");
    let mut cells = symheap_matrix::host_cells(spec, |_, method| method.to_string());
    cells.retain(|cell| !cell.is_batch);
    cells
});

struct PythonFrontEnd<'py>(Bound<'py, PyAny>);

impl<'py> PythonFrontEnd<'py> {
    fn call<T: FromPyObjectOwned<'py>>(&self, method: &str, arguments: impl PyCallArgs<'py>) -> T {
        let result = self
            .0
            .call_method1(method, arguments)
            .and_then(|result| result.extract().map_err(Into::into));
        result.inspect_err(|error| error.display(self.0.py())).expect("the front end has raised")
    }

    fn run(&self, method: &str, arguments: impl PyCallArgs<'py>) {
        self.call::<Bound<PyAny>>(method, arguments);
    }

    /// The arguments by name, each as its kind and its parts.
    fn arguments(&self, list: &[(&str, AnyArgument)]) -> PyResult<Bound<'py, PyDict>> {
        let (py, all) = (self.0.py(), PyDict::new(self.0.py()));
        for &(name, argument) in list {
            let described = match argument {
                AnyArgument::Memory(at) => ("memory", span(at)).into_bound_py_any(py),
                AnyArgument::Array(at, shape, strides) => {
                    ("array", (span(at), shape, strides)).into_bound_py_any(py)
                }
                AnyArgument::Value(bits) => ("value", bits).into_bound_py_any(py),
                AnyArgument::Values(bits) => ("values", bits).into_bound_py_any(py),
                AnyArgument::Number(number) => ("plain", number).into_bound_py_any(py),
                AnyArgument::Numbers(numbers) => ("plain", numbers).into_bound_py_any(py),
                AnyArgument::Skip(skip) => ("plain", skip).into_bound_py_any(py),
                AnyArgument::Cmp(cmp) => ("cmp", format!("{cmp:?}")).into_bound_py_any(py),
                AnyArgument::Signal { value, adds } => {
                    ("signal", (value, adds)).into_bound_py_any(py)
                }
            };
            all.set_item(name, described?)?;
        }
        Ok(all)
    }
}

fn span(Span { allocation, start, len }: Span) -> (String, usize, usize) {
    (format!("{allocation:?}"), start, len)
}

impl FrontEnd for PythonFrontEnd<'_> {
    fn my_pe(&self) -> usize {
        self.call("my_pe", ())
    }

    fn n_pes(&self) -> usize {
        self.call("n_pes", ())
    }

    fn is_slow(&self) -> bool {
        true
    }

    fn sync(&self) {
        self.run("sync", ());
    }

    fn quiet(&self) {
        self.run("quiet", ());
    }

    fn relax(&self) {
        self.run("relax", ());
    }

    fn read(&self, at: Span) -> Vec<u8> {
        self.call("read", (span(at),))
    }

    fn write(&self, at: Span, bytes: &[u8]) {
        self.run("write", (span(at), PyBytes::new(self.0.py(), bytes)));
    }

    fn put(&self, dest: Span, source: Span, pe: usize) {
        self.run("put", (span(dest), span(source), pe));
    }

    fn wait_for_signal(&self, flag: Span, value: u64) {
        self.run("wait_for_signal", (span(flag), value));
    }

    fn sum(&self, value: u64) -> u64 {
        self.call("sum", (value,))
    }

    fn collect(&self, bytes: &[u8]) -> Vec<u8> {
        self.call("collect", (PyBytes::new(self.0.py(), bytes),))
    }
}

/// The matrix's checks.
#[pymodule(gil_used = true)]
mod matrix_checks {
    use super::*;

    /// For each cell: its name, its method, whether it uses a context, and its type's key, first name, kind and size.
    #[pyfunction]
    #[expect(clippy::type_complexity, reason = "it becomes a list of tuples")]
    fn cells()
    -> Vec<(&'static str, &'static str, bool, (&'static str, &'static str, &'static str, usize))>
    {
        let row = |Cell { name, route, on_context, ty, .. }: &'static Cell<String>| {
            (
                &**name,
                &**route,
                *on_context,
                (&*ty.key, &*ty.names[0].name, ty.kind.word(), ty.size),
            )
        };
        CELLS.iter().map(row).collect()
    }

    #[pyfunction]
    fn allocation_size(n_pes: usize) -> usize {
        symheap_matrix::allocation_size(n_pes)
    }

    /// Collective. Checks the cell with this index, and gives this PE's first failure.
    #[pyfunction]
    fn check(index: usize, front_end: Bound<PyAny>) -> Option<String> {
        let front_end = PythonFrontEnd(front_end);
        let invoke = |list: &[(&str, AnyArgument)]| {
            front_end.call("invoke", (front_end.arguments(list).unwrap(),))
        };
        symheap_matrix::check(&CELLS[index], &front_end, &invoke)
    }
}
