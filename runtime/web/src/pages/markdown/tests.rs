use super::render;

fn inner(text: &str) -> String {
    let html = render(text).into_string();
    html.strip_prefix(r#"<div class="markdown">"#).and_then(|rest| rest.strip_suffix("</div>")).unwrap().to_owned()
}

#[test]
fn nothing_in_an_answer_runs_or_loads() {
    let cases = [
        ("<script>x()</script>", r#"<pre tabindex="0">&lt;script&gt;x()&lt;/script&gt;</pre>"#),
        ("a <img src=x onerror=y>", "<p>a &lt;img src=x onerror=y&gt;</p>"),
        ("[a](javascript:x())", r#"<p><a title="javascript:x()">a</a></p>"#),
        ("[a](/omp/logout)", r#"<p><a title="/omp/logout">a</a></p>"#),
        ("[a](<x\" onclick=\"y>)", r#"<p><a title="x&quot; onclick=&quot;y">a</a></p>"#),
        ("a&#x202e;b&#27;[2J", "<p>ab[2J</p>"),
        (
            "![a](https://example.com/a.png)",
            r#"<p><a title="https://example.com/a.png" rel="noreferrer" target="_blank" href="https://example.com/a.png">image: a</a></p>"#,
        ),
    ];
    for (text, html) in cases {
        assert_eq!(inner(text), html);
    }
}

#[test]
fn tables_and_code_keep_their_columns() {
    let table = r#"<div class="scrolls" tabindex="0"><table><tr><th class="left">a</th><th class="right">b</th></tr><tr><td class="left"><code>x</code></td><td class="right">2</td></tr></table></div>"#;
    assert_eq!(inner("| a | b |\n|---|--:|\n| `x` | 2 |"), table);
    assert_eq!(inner("```rust\na    b\n  c\n```"), "<pre tabindex=\"0\">a    b\n  c\n</pre>");
    assert_eq!(inner("3. x"), r#"<ol start="3"><li>x</li></ol>"#);
}
