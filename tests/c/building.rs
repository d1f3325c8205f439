//! The ways in which a project builds against an installation that has been moved.

use std::process::Command;

use crate::installation::{PREFIX, STRICT, limited, oshrun, program, run, scratch, source, tool};

#[test]
fn oshcc_stands_in_for_cc() {
    run(tool("oshcc").arg("-v")).succeeded();
    let (object, library) = (scratch("an object.o"), scratch("a library.so"));
    let mut compile = tool("oshcc");
    compile.args(["-c", "-fPIC", "-DUNUSED=\"two words\""]).arg(source("programs/strict.c"));
    assert_eq!(run(compile.arg("-o").arg(&object)).succeeded().err, "");
    run(tool("oshcc").args(["-shared", "-Wl,--no-undefined"]).arg(object).arg("-o").arg(library))
        .succeeded();

    let shown = run(tool("oshc++").arg("--showme").env("SYMHEAP_CXX", "cache g++")).succeeded().out;
    assert!(shown.starts_with("cache g++ -I") && shown.contains(" -lsymheap "), "{shown}");
    let shown = run(tool("oshcc").arg("--showme:incdirs")).succeeded().out;
    assert!(std::path::Path::new(shown.trim_end()).join("shmem.h").exists(), "{shown}");
}

#[test]
fn oshcc_prefers_its_own_shmem_h_and_the_programs_other_headers() {
    let folder = scratch("headers");
    std::fs::create_dir(&folder).unwrap();
    for (name, text) in [
        ("shmem.h", "#error\n"),
        ("message.h", "shmem_team_t own;\n"),
        ("main.c", "#include <shmem.h>\n#include <message.h>\nvoid *used = &own;\n"),
    ] {
        std::fs::write(folder.join(name), text).unwrap();
    }
    run(tool("oshcc").args(["-I.", "-fsyntax-only", "main.c"]).current_dir(folder)).succeeded();
}

#[test]
fn a_profiler_replaces_routines() {
    run(&mut oshrun(2, program("profiler.c"))).succeeded();
}

/// The flags are those that `symheap.pc` gives for a static link.
#[test]
fn the_static_library_serves_a_profiler_and_a_fork() {
    let described = std::fs::read_to_string(PREFIX.join("lib/pkgconfig/symheap.pc")).unwrap();
    let flags = described.lines().find_map(|line| line.strip_prefix("Libs.private:")).unwrap();
    for (file, scenario) in [("profiler.c", ""), ("memory.c", "fork")] {
        let output = scratch(&format!("static_{scenario}"));
        let mut link = limited("cc");
        link.arg(source("programs").join(file)).arg("-I").arg(PREFIX.join("include"));
        link.arg(PREFIX.join("lib/libsymheap.a")).args(flags.split_whitespace());
        run(link.arg("-o").arg(&output)).succeeded();
        run(oshrun(2, output).arg(scenario)).succeeded();
    }
}

#[test]
fn globals_are_symmetric_however_the_program_is_linked() {
    let flags = [&["-no-pie", "-fno-pie"][..], &["-Wl,-z,norelro"], &["-O2", "-Wl,-z,now"]];
    for flags in flags {
        let (file, output) = (source("programs/memory.c"), scratch("linked"));
        run(tool("oshcc").args(flags).arg(file).arg("-o").arg(&output)).succeeded();
        run(oshrun(2, output).arg("globals")).succeeded();
    }
}

#[test]
fn a_library_may_start_threads_as_it_loads() {
    let (library, output) = (scratch("libeager.so"), scratch("with_eager"));
    let mut compile = limited("cc");
    compile.args(["-shared", "-fPIC", "-pthread"]).arg(source("programs/eager.c"));
    run(compile.arg("-o").arg(&library)).succeeded();
    // Of two libraries, the later one starts first.
    let mut link = tool("oshcc");
    link.arg(source("programs/memory.c")).args(["-Wl,--no-as-needed", "-lsymheap"]).arg(library);
    run(link.arg("-o").arg(&output)).succeeded();
    run(oshrun(2, output).arg("globals")).succeeded();
}

#[test]
fn a_program_that_opens_the_library_keeps_its_globals() {
    let (file, output) = (source("programs/opener.c"), scratch("opener"));
    run(limited("cc").args(STRICT).arg(file).arg("-ldl").arg("-o").arg(&output)).succeeded();
    run(oshrun(2, output).arg(PREFIX.join("lib/libsymheap.so"))).succeeded();
}

#[test]
fn the_manuals_programs_run() {
    let page = std::fs::read_to_string(source("../../docs/c.md")).unwrap();
    for (language, compiler) in [("c", "oshcc"), ("cpp", "oshc++")] {
        let block = page.split_once(&format!("```{language}\n")).unwrap().1;
        let (file, output) = (scratch(&format!("manual.{language}")), scratch("manual"));
        std::fs::write(&file, block.split_once("```").unwrap().0).unwrap();
        run(tool(compiler).args(STRICT).arg(file).arg("-o").arg(&output)).succeeded();
        assert!(run(&mut oshrun(4, output)).succeeded().out.contains("PE 0 got 3\n"));
    }
}

/// Neither tool's flags can carry a comma, so these tests get a copy under a plainer name.
fn moved_again(name: &str) -> std::path::PathBuf {
    run(Command::new("cp").arg("-a").arg(&*PREFIX).arg(scratch(name))).succeeded();
    scratch(name)
}

#[test]
#[ignore = "needs pkg-config"]
fn pkg_config_gives_the_flags() {
    let (prefix, output) = (moved_again("for-pkg-config"), scratch("by_pkg_config"));
    let mut build = limited("sh");
    build.args(["-c", r#"cc "$0" -o "$1" $(pkg-config --cflags --libs symheap)"#]);
    build.arg(source("programs/memory.c")).arg(&output);
    run(build.env("PKG_CONFIG_PATH", prefix.join("lib/pkgconfig"))).succeeded();
    run(oshrun(4, output).arg("globals")).succeeded();
}

#[test]
#[ignore = "needs CMake"]
fn cmake_finds_the_packages_and_takes_oshcc_as_its_compiler() {
    let prefix = moved_again("for-cmake");
    let ways = [
        ("CMAKE_PREFIX_PATH", prefix.clone(), &["globals", "rocshmem"][..]),
        ("CMAKE_C_COMPILER", prefix.join("bin/oshcc"), &["globals"]),
    ];
    for (variable, value, programs) in ways {
        let folder = scratch(variable);
        let mut configure = limited("cmake");
        configure.arg(format!("-D{variable}={}", value.display()));
        run(configure.arg("-S").arg(source("programs")).arg("-B").arg(&folder)).succeeded();
        run(limited("cmake").arg("--build").arg(&folder)).succeeded();
        for name in programs {
            run(oshrun(4, folder.join(name)).arg(name.replace("rocshmem", "plain"))).succeeded();
        }
    }
}
