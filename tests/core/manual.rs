//! The manual's links, which must work both in the repository and in rustdoc.

use std::{
    fs,
    path::{Path, PathBuf},
};

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn read(path: impl AsRef<Path>) -> String {
    let path = root().join(path);
    fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

fn files(dir: &str, extension: &str) -> Vec<PathBuf> {
    let names = fs::read_dir(root().join(dir)).unwrap().map(|file| file.unwrap().file_name());
    let paths = names.map(|name| Path::new(dir).join(name));
    paths.filter(|path| path.extension().is_some_and(|its| its == extension)).collect()
}

fn pages() -> Vec<PathBuf> {
    [files("docs", "md"), vec!["README.md".into(), "CHANGELOG.md".into()]].concat()
}

/// Each piece of `text` that stands between `open` and the next `close`.
fn between<'a>(text: &'a str, open: &'a str, close: char) -> impl Iterator<Item = &'a str> {
    text.split(open).skip(1).filter_map(move |rest| Some(rest.split_once(close)?.0))
}

fn definition<'a>(text: &'a str, label: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.strip_prefix(&format!("[{label}]: ")))
}

fn has_heading(text: &str, anchor: &str) -> bool {
    text.lines().filter(|line| line.starts_with('#')).any(|heading| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "") == anchor
    })
}

#[test]
fn each_link_has_a_target_in_the_repository_and_in_rustdoc() {
    let for_rustdoc = read("src/manual/links.md");
    for page in pages() {
        let text = read(&page);
        for target in between(&text, "](", ')') {
            if let Some(anchor) = target.strip_prefix('#') {
                assert!(has_heading(&text, anchor), "{page:?} has no heading for {target}");
            }
            assert!(
                target.starts_with("https://") || !is_file_of_ours(target),
                "{page:?}: rustdoc cannot follow ({target}); see src/manual/mod.rs"
            );
        }
        for label in between(&text, "][", ']').filter(|label| is_file_of_ours(label)) {
            let target = definition(&text, label).unwrap_or_else(|| panic!("{page:?}: {label}"));
            let (file, anchor) = target.split_once('#').unzip();
            let linked = read(page.with_file_name(file.unwrap_or(target)));
            assert!(anchor.is_none_or(|anchor| has_heading(&linked, anchor)), "{page:?}: {label}");
            assert!(definition(&for_rustdoc, label).is_some(), "links.md lacks {label}");
        }
    }
}

fn is_file_of_ours(target: &str) -> bool {
    target.contains(".md") || target.ends_with(".rs")
}

#[test]
fn the_readme_leads_to_every_page_and_example_and_rustdoc_has_every_page() {
    let (readme, modules) = (read("README.md"), read("src/manual/mod.rs"));
    for path in [files("docs", "md"), files("examples", "rs")].concat() {
        let name = path.file_name().unwrap().to_str().unwrap();
        assert!(definition(&readme, name).is_some(), "the README lacks {path:?}");
        assert!(name.ends_with(".rs") || modules.contains(name), "rustdoc lacks {path:?}");
    }
}
