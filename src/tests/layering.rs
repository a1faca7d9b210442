//! The source follows `docs/architecture.md`: its layers, and its list of passes.

use crate::compile::PIPELINE;
use std::fs;
use std::path::{Path, PathBuf};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// The rows of the document's table whose first column has this heading, as lists of cells.
fn table(heading: &str) -> Vec<Vec<String>> {
    let text = fs::read_to_string(Path::new(ROOT).join("docs/architecture.md")).unwrap();
    let lines = text.lines().skip_while(|line| !line.starts_with(&format!("| {heading} |")));
    let rows = lines.skip(2).take_while(|line| line.starts_with('|'));
    rows.map(|row| row.split('|').skip(1).map(|cell| cell.trim().replace('`', "")).collect())
        .collect()
}

fn files(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(entries) => entries.flat_map(|entry| files(entry.unwrap().path())).collect(),
        Err(_) => vec![path],
    }
}

/// The first name of each path that starts with `prefix`, such as `a` and `b` for `crate::{a::x, b}`.
fn imports<'s>(source: &'s str, prefix: &str) -> Vec<&'s str> {
    let first_name =
        |path: &'s str| path.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next();
    let mut names = Vec::new();
    for (start, _) in source.match_indices(prefix) {
        let (rest, mut depth) = (&source[start + prefix.len()..], 0);
        names.extend(first_name(rest));
        for (position, letter) in rest.char_indices().take_while(|_| rest.starts_with('{')) {
            depth += i32::from(letter == '{') - i32::from(letter == '}');
            match (depth, letter) {
                (0, _) => break,
                (1, '{' | ',') => names.extend(first_name(&rest[position + 1..])),
                _ => {}
            }
        }
    }
    names.retain(|name| !name.is_empty());
    names
}

/// Each import from a layer above. `layers` go from the top down, and list the modules of `folder`.
fn upward_imports(folder: &str, prefix: &str, layers: &[Vec<&str>]) -> Vec<String> {
    let exports = fs::read_to_string(Path::new(ROOT).join("src/lib.rs")).unwrap();
    // That of a module, or of the module from which the crate's root exports this name.
    let layer_of = |name: &str| {
        let has = |module: &&str| {
            *module == name || imports(&exports, &format!("\npub use {module}::")).contains(&name)
        };
        layers.iter().position(|layer| layer.iter().any(has))
    };
    let (folder, mut found) = (Path::new(ROOT).join(folder), Vec::new());
    for file in files(folder.clone()) {
        let within = file.strip_prefix(&folder).unwrap().with_extension("");
        let module = within.iter().next().unwrap().to_str().unwrap();
        if ["lib", "mod"].contains(&module)
            || within.iter().any(|part| part.to_string_lossy().ends_with("tests"))
        {
            continue;
        }
        let layer = layer_of(module).unwrap_or_else(|| panic!("`{module}` is in no layer"));
        let source = fs::read_to_string(&file).unwrap();
        let lines = source.lines().take_while(|line| !line.starts_with("mod tests {"));
        let code = String::from_iter(lines.filter(|line| !line.trim_start().starts_with("//")));
        // The same modules, by way of the file's ancestors.
        let depth = within.iter().filter(|&part| part != "mod").count();
        let names =
            [imports(&code, prefix), imports(&code, &format!(" {}", "super::".repeat(depth)))];
        let above = names
            .concat()
            .into_iter()
            .filter(|name| layer_of(name).is_some_and(|other| other < layer));
        found.extend(above.map(|name| format!("{} imports `{name}`", within.display())));
    }
    found
}

#[test]
fn each_folder_imports_only_from_those_below_it() {
    for (heading, folder, prefix) in
        [("folder", "src", "crate::"), ("stage", "src/compile", "crate::compile::")]
    {
        let rows = table(heading);
        let mut layers = Vec::from_iter(rows.iter().map(|row| Vec::from_iter(row[0].split(", "))));
        assert_eq!(upward_imports(folder, prefix, &layers), [""; 0]);
        layers.reverse();
        assert!(upward_imports(folder, prefix, &layers).len() > 20, "it sees the imports");
    }
}

#[test]
fn imports_are_found_in_lists_too() {
    assert_eq!(
        imports("use crate::{a::{x, y},\n b,}; crate::c::z(d, e)", "crate::"),
        ["a", "b", "c"]
    );
}

#[test]
fn the_document_lists_the_passes_in_order() {
    let rows = table("pass");
    let listed =
        Vec::from_iter(rows.iter().map(|row| (row[0].as_str(), row[1].starts_with("optional"))));
    assert_eq!(listed, Vec::from_iter(PIPELINE.iter().map(|pass| (pass.name, pass.is_optional))));
}
