//! The manual's table of which type has which operation.

use std::fmt::Write;

use crate::Spec;

impl Spec {
    /// Two Markdown tables: the methods of each class, and the classes of each name.
    pub fn support_table(&self) -> String {
        let operations =
            |class: &str| self.operations.iter().filter(|op| op.class == class).collect::<Vec<_>>();
        let classes: Vec<_> =
            self.classes.iter().filter(|class| !operations(&class.name).is_empty()).collect();

        let mut text = String::from("| Class | Methods |\n|---|---|\n");
        for class in &classes {
            let methods = operations(&class.name)
                .into_iter()
                .flat_map(|op| op.methods())
                .map(|(_, name)| format!("`{name}`"));
            _ = writeln!(text, "| {} | {} |", class.name, methods.collect::<Vec<_>>().join(", "));
        }

        let heads: String =
            classes.iter().map(|class| format!(" {} |", class.name.replace('_', " "))).collect();
        _ = writeln!(
            text,
            "\n| Name | Rust | C |{heads}\n|---|---|---|{}",
            ":-:|".repeat(classes.len())
        );
        for (ty, name) in self.names() {
            let code =
                |text: Option<&str>| text.map(|text| format!("`{text}`")).unwrap_or_default();
            _ = write!(
                text,
                "| {} | {} | {} |",
                name.name,
                code(ty.rust()),
                code(name.c.as_deref())
            );
            for class in &classes {
                text +=
                    match (name.standard.contains(&class.name), name.classes.contains(&class.name))
                    {
                        (true, _) => " S |",
                        (_, true) => " + |",
                        _ => " |",
                    };
            }
            text.push('\n');
        }
        text
    }
}
