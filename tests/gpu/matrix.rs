//! Every operation that streams and kernels have, for every type, on real processes and a card.
//!
//! The cells are ignored; `--ignored` runs them. Their names are like `put::int::team_wave_nbi`.

fn main() -> std::process::ExitCode {
    use symheap::__private::{device_functions, matrix, stream_entries};
    matrix::run_on_gpu(stream_entries!(), device_functions!())
}
