//! Sizes from the command line.

/// The program's arguments, in order, each with a name for the usage line and a default.
pub(crate) fn sizes<const N: usize>(defaults: [(&str, usize); N]) -> [usize; N] {
    let usage = |problem: String| -> ! {
        let names = defaults.map(|(name, default)| format!("[{name}={default}]"));
        eprintln!("{problem}\narguments: {}", names.join(" "));
        std::process::exit(2)
    };
    let mut given = std::env::args().skip(1);
    let sizes = defaults.map(|(name, default)| {
        let Some(text) = given.next() else { return default };
        let size = text.parse::<u32>().ok().filter(|&size| size > 0);
        size.unwrap_or_else(|| {
            usage(format!("{name} is {text:?}, but it must be from 1 to {}", u32::MAX))
        }) as usize
    });
    given.next().map_or(sizes, |extra| usage(format!("{extra:?} is one argument too many")))
}
