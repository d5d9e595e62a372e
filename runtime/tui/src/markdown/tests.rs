use super::render;

#[track_caller]
fn check(markdown: &str, width: usize, expected: &[&str]) {
    let lines: Vec<_> = render(markdown, width).iter().map(|line| line.to_string().trim_end().to_owned()).collect();
    assert_eq!(lines, expected);
}

#[test]
fn a_tables_columns_line_up_and_the_widest_gives_way() {
    let table = "| name | n |\n|---|--:|\n| 漢字 and more | 7 |\n| b | 100 |";
    check(table, 14, &["name     │   n", "─────────┼────", "漢字 and │   7", "more     │", "b        │ 100"]);
    check("|a|b|c|\n|-|-|-|\n|1|2|3|", 6, &["a: 1", "b: 2", "c: 3", "──────"]);
}

#[test]
fn code_keeps_its_columns_and_marks_where_a_line_goes_on() {
    check("```\na\tb\n    x  = 1234567\n```", 14, &["  a   b", "      x  = 123", "↪ 4567"]);
}

#[test]
fn lists_and_quotes_keep_their_margins() {
    let expected = ["1. one two", "   three", "   • inner", "2. next", "", "┃ said"];
    check("1. one two three\n   - inner\n2. next\n\n> said", 12, &expected);
}

#[test]
fn html_stays_text_an_address_is_shown_and_no_entity_becomes_a_control_character() {
    check("a <b>c</b> [here](http://x) ![cat](y.png)", 80, &["a <b>c</b> here (http://x) image: cat (y.png)"]);
    check("&#27;[2J&#x202e;&#7;[a](&#27;]0;b)", 80, &["[2Ja ("]);
}

#[test]
fn any_depth_and_any_width_can_be_drawn() {
    let deep = format!("{} 漢字\n\n|a|\n|-|\n|b|\n\n---\n```\nx\n", ">".repeat(5000));
    for width in 0..20 {
        assert!(render(&deep, width).len() < 20);
    }
}
