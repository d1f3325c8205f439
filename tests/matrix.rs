//! Every operation, for every name of every type, in every form, on real processes.

symheap::matrix!();
