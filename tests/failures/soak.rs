//! A brief run of the random program. `docs/testing.md` says how to make a long one.

use symheap_tests::Launcher;

use crate::finish;

#[test]
fn random_programs_agree_with_their_model() {
    for &launcher in Launcher::ALL {
        for pes in [1, 2, 3, 9] {
            let mut command = launcher.command(pes, env!("CARGO_BIN_EXE_random_program"));
            let ended = finish(command.args(["60", &pes.to_string()])).succeeded();
            assert!(ended.out.starts_with("60 phases"), "{ended:#?}");
        }
    }
}
