//! Runs the selected cells in real jobs, and reports each as a test.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::process::{Command, ExitCode};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use libtest_mimic::{Arguments, FormatSetting, Trial};
use symheap_core::job::parse_pes;
use symheap_core::launch::{self, Supervisor};

use super::Cell;
use super::bench::Workshop;

/// Set for the PEs of this runner's own jobs, whose PE 0 then writes one line for each cell.
const REPORTING: &str = "SYMHEAP_MATRIX_REPORT";

/// For each cell, `ok` or why it failed.
type Verdicts = HashMap<String, String>;

/// Why each cell that failed did.
type Failures = HashMap<String, String>;

pub(super) fn run(mut cells: Vec<Cell>) -> ExitCode {
    let mut options = Arguments::from_args();
    let names: Vec<_> = cells.iter().map(|cell| cell.name.clone()).collect();
    let needs_card = cells.iter().any(Cell::needs_card);
    cells.retain(|cell| {
        let trial = Trial::test(&cell.name, || Ok(())).with_ignored_flag(needs_card);
        !options.is_filtered_out(&trial) && !options.is_ignored(&trial)
    });
    if (cells.len() > 200 || cells.is_empty()) && !options.list {
        options.format.get_or_insert(FormatSetting::Terse);
    }

    let failures = Arc::new(OnceLock::new());
    if !options.list && !cells.is_empty() {
        let found = if launch::is_launched() { as_pe(&cells) } else { Some(in_jobs(&cells)) };
        let Some(found) = found else { return ExitCode::SUCCESS };
        _ = failures.set(found);
    }
    let trial = |name: String| {
        let failures = failures.clone();
        Trial::test(name.clone(), move || {
            match failures.get().map(|failures| failures.get(&name)) {
                Some(None) => Ok(()),
                Some(Some(failure)) => Err(failure.into()),
                None => Err("it was not run".into()),
            }
        })
        .with_ignored_flag(needs_card)
    };
    libtest_mimic::run(&options, names.into_iter().map(trial).collect()).exit_code()
}

/// Runs the cells in this process's job. Gives the failures if it is for this PE to present them.
fn as_pe(cells: &[Cell]) -> Option<Failures> {
    let reporting = std::env::var_os(REPORTING).is_some();
    let outcome = crate::run(|world| {
        let (workshop, mut failures) = (Workshop::new(world, cells)?, Failures::new());
        for cell in cells {
            let failure = workshop.check(cell);
            if reporting && world.my_pe() == 0 {
                println!("{} {}", cell.name, failure.as_deref().unwrap_or("ok"));
            }
            failures.extend(failure.map(|failure| (cell.name.clone(), failure)));
        }
        Ok((!reporting && world.my_pe() == 0).then_some(failures))
    });
    outcome.unwrap_or_else(|error| launch::fail(&error.to_string()))
}

fn in_jobs(cells: &[Cell]) -> Failures {
    let counts = match std::env::var("SYMHEAP_PES") {
        Ok(text) if !text.trim().is_empty() => match parse_pes(text.trim()) {
            Ok(pes) => vec![pes],
            Err(wanted) => {
                launch::fail(&format!("SYMHEAP_PES is {text:?}, but it must be {wanted}"))
            }
        },
        _ => vec![1, 2, 3, 4],
    };
    let mut failures = Failures::new();
    for pes in counts {
        let (mut verdicts, trouble) = in_job(pes, cells.len())
            .unwrap_or_else(|error| (HashMap::new(), Some(error.to_string())));
        // The first cell without a verdict is the one that the job ended in.
        let last = cells.iter().find(|cell| !verdicts.contains_key(&cell.name)).or(cells.last());
        if let (Some(trouble), Some(last)) = (trouble, last) {
            verdicts.insert(last.name.clone(), format!("the job ended here: {trouble}"));
        }
        for cell in cells {
            let verdict = verdicts
                .remove(&cell.name)
                .unwrap_or_else(|| "the job ended before this cell".into());
            if verdict != "ok" {
                failures
                    .entry(cell.name.clone())
                    .or_insert_with(|| format!("on {pes} PEs, {verdict}"));
            }
        }
    }
    failures
}

/// The verdict on each cell that the job finished, and why it failed, if it did.
fn in_job(
    pes: usize,
    cells: usize,
) -> Result<(Verdicts, Option<String>), Box<dyn std::error::Error>> {
    let (program, (reader, writer)) = (std::env::current_exe()?, std::io::pipe()?);
    let lines = std::thread::spawn(|| {
        BufReader::new(reader).lines().map_while(Result::ok).collect::<Vec<_>>()
    });
    let time_out = Duration::from_secs(60) + Duration::from_millis(200) * cells as u32;
    let mut writer = Some(writer);
    let outcome =
        Supervisor { time_out: Some(time_out), bind: Some(false), ..Supervisor::new(pes) }.run(
            move |_| {
                let mut command = Command::new(&program);
                command.args(std::env::args_os().skip(1)).env(REPORTING, "1");
                writer.take().map(|first| command.stdout(first));
                command
            },
        )?;
    let verdict =
        |line: &String| line.split_once(' ').map(|(cell, verdict)| (cell.into(), verdict.into()));
    let verdicts = lines
        .join()
        .map_err(|_| "cannot read the job's report")?
        .iter()
        .filter_map(verdict)
        .collect();
    let trouble =
        (outcome.status != 0).then(|| outcome.cause.unwrap_or("its message is above".into()));
    Ok((verdicts, trouble))
}
