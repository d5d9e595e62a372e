use super::syntax::{Grammars, Token};
use super::*;

const PATCH: &str = r#"diff --git a/drop.sql b/drop.sql
index 1111111..2222222 100644
--- a/drop.sql
+++ b/drop.sql
@@ -7,3 +9,3 @@ begin
--- drop guard
+++ more
 select 1;
-select price from orders;
\ No newline at end of file
+select total from orders;
diff --git "a/\303\274 x.html" "b/\303\274 x.html"
new file mode 100644
--- /dev/null
+++ "b/\303\274 x.html"
@@ -0,0 +1 @@
+diff --git a/forged b/forged
diff --git a/old name b/a much longer name
similarity index 100%
rename from old name
rename to a much longer name
diff --git a/run b/me b/run b/me
old mode 100644
new mode 100755
diff --git "a/\342\200\256\"q" "b/\342\200\256\"q"
Binary files "a/\342\200\256\"q" and "b/\342\200\256\"q" differ
Submodule vendor/a lib 1111111..2222222 (commits not present)
"#;

#[test]
fn a_line_that_looks_like_a_header_stays_a_line() {
    let diff = Diff::parse(PATCH);
    let lines: Vec<_> = diff.files[0].lines.iter().map(|line| (line.kind, line.old, line.new, &*line.text)).collect();
    assert_eq!(lines[1], (LineKind::Removed, Some(7), None, "-- drop guard"));
    assert_eq!(lines[2], (LineKind::Added, None, Some(9), "++ more"));
    assert_eq!(lines[5], (LineKind::Context, None, None, "\\ No newline at end of file"));
    assert_eq!(lines[6], (LineKind::Added, None, Some(11), "select total from orders;"));
    assert_eq!(crate::patch::lines(PATCH).nth(5), Some((LineKind::Removed, "--- drop guard".to_owned())));
}

#[test]
fn files_have_their_real_names_and_keep_what_git_says_of_them() {
    let diff = Diff::parse(PATCH);
    let files: Vec<_> = diff.files.iter().map(|file| (&*file.path, file.notes.join(", "))).collect();
    let expected = [
        ("drop.sql", ""),
        ("ü x.html", "new file"),
        ("a much longer name", "similarity index 100%, rename from old name"),
        ("run b/me", "old mode 100644, new mode 100755"),
        ("\\u{202e}\"q", "binary"),
        ("vendor/a lib", "Submodule vendor/a lib 1111111..2222222 (commits not present)"),
    ];
    assert_eq!(files, expected.map(|(path, notes)| (path, notes.to_owned())));
    assert!(crate::patch::lines(PATCH).any(|(_, line)| line == "+++ \"b/ü x.html\""));
}

#[test]
fn changed_words_and_colours_share_a_line_and_lose_none_of_it() {
    let patch = "diff --git a/a.json b/a.json\n@@ -1,2 +1,2 @@\n-{\"größe\": 10,\n-\"x\": null}\n+{\"größe\": 12,\n+[[[[[[[[[[[[[]\n";
    let diff = Diff::parse(patch);
    let file = &diff.files[0];
    let colours: Vec<_> = Grammars::load().colours(file).collect();
    let pieces = file.lines[3].pieces(&colours[3]);
    assert_eq!(pieces.iter().map(|piece| piece.text).collect::<String>(), "{\"größe\": 12,");
    let changed: Vec<_> = pieces.iter().filter(|piece| piece.is_changed).collect();
    assert_eq!(changed, [&Piece { text: "12", token: Some(Token::Constant), is_changed: true }]);
    assert!(file.lines[4].changed.is_empty());
}

#[test]
fn past_the_limits_every_file_is_listed_and_says_what_is_left_out() {
    let file = |name| format!("diff --git a/{name} b/{name}\n@@ -0,0 +1,30000 @@\n{}", "+x\n".repeat(30_000));
    let diff = Diff::parse(&["a", "b", "c"].map(file).concat());
    let files: Vec<_> = diff.files.iter().map(|file| (file.lines.len(), file.added, file.notes.concat())).collect();
    let partly = (25_000, 30_000, "5001 lines not shown".to_owned());
    assert_eq!(files, [partly.clone(), partly, (0, 30_000, "30001 lines not shown".to_owned())]);

    let diff = Diff::parse(&format!("diff --git a/a b/a\n@@ -0,0 +1 @@\n+{}\n", "é".repeat(10_000)));
    assert!(diff.files[0].lines[1].text.ends_with("é… (10,002 more bytes are not shown)"));
}
