//! CSV and TSV files as spreadsheets and people save them.

use crate::queue::keeping::{MARKS, kept};

#[test]
fn the_planner_keeps_a_sheets_spelling() {
    let sheet = |first, second| {
        format!("plannedFor;text\r\n{first};\"Gravel; loud\"\r\n{second};Pears float\r\n")
    };
    let repo = kept(
        "q.csv",
        "slots = '09:00'\ndate_order = 'dmy'\ncommand = ['true']",
        &[("q.csv", &sheet("13/08/2026 09:00", "14/08/2026 09:00"))],
    );
    repo.ok("queue realign");
    assert_eq!(
        repo.read("q.csv"),
        sheet("31/08/2026 09:00", "01/09/2026 09:00")
    );
    repo.run("queue add --text '=1+1'").exits(3).says("formula");
    repo.ok("queue add --text 'Owls; naps'");
    repo.at("2026-08-31T09:00:00Z").ok("queue send");
    assert_eq!(
        repo.read("q.csv"),
        "plannedFor;text\r\n01/09/2026 09:00;Pears float\r\n02/09/2026 09:00;\"Owls; naps\"\r\n"
    );
}

#[test]
fn a_table_is_not_written_if_another_row_would_then_read_differently() {
    let table = "plannedFor\ttext\n2026-08-01\t\"Hi\" he said\n2026-08-02\t\"Whole quote\"\n";
    let repo = kept("q.tsv", "", &[("q.tsv", table)]);
    repo.run("queue drop @1").exits(3).says("q.tsv:3");
    assert_eq!(repo.read("q.tsv"), table);
}

#[test]
fn a_space_after_each_comma_is_no_part_of_a_cell() {
    let file = |status| format!("plannedFor, text, status\n2026-08-29, Owls nap, {status}\n");
    let repo = kept(
        "q.csv",
        &format!("{MARKS}\ncommand = ['true']"),
        &[("q.csv", &file("new"))],
    );
    assert_eq!(repo.json("queue next")["text"], "Owls nap");
    repo.ok("queue send").says("commit it");
    assert_eq!(repo.read("q.csv"), file("posted"));
}

#[test]
fn a_new_column_keeps_the_space_after_each_comma() {
    let repo = kept("q.csv", &format!("{MARKS}\ncommand = ['true']"), &[]);
    repo.write(
        "q.csv",
        "plannedFor, text\n2026-08-30, Moss grows\n2026-09-30, Kettles sing\n",
    );
    repo.ok("queue send");
    assert_eq!(
        repo.read("q.csv"),
        "plannedFor, text, status\n2026-08-30, Moss grows, posted\n2026-09-30, Kettles sing\n"
    );
}

#[test]
fn a_space_before_an_opening_quote_is_refused() {
    let repo = kept("q.csv", MARKS, &[]);
    repo.write(
        "q.csv",
        "plannedFor, text, status\n2026-08-29, \"Lamps curl\", new\n",
    );
    repo.run("queue check")
        .exits(2)
        .says("a space stands before an opening quote");
}

#[test]
fn a_fault_of_the_whole_sheet_is_said_once() {
    let rows = "8/29/2026,Owls nap\n8/30/2026,Lamps curl\nsoon,Moss grows\n";
    let repo = kept(
        "q.csv",
        "date_order = 'mdy'",
        &[("q.csv", &format!("plannedFor,body\n{rows}"))],
    );
    let ran = repo
        .run("queue check")
        .exits(2)
        .says("q.csv:2")
        .says("q.csv:4");
    assert_eq!(ran.all().matches("no text in `text`").count(), 1);
}

#[test]
fn a_bad_date_is_explained_in_the_sheets_own_order() {
    let repo = kept("q.csv", "date_order = 'mdy'", &[]);
    repo.write("q.csv", "plannedFor,text\nsoon,Moss grows\n");
    repo.run("queue check")
        .exits(2)
        .says("write it as 8/30/2026 11:30");
}

#[test]
fn doctor_counts_the_rows_that_cannot_be_read() {
    let repo = kept("q.csv", "", &[]);
    repo.write(
        "q.csv",
        "plannedFor,text\nsoon,Moss grows\n2026-09-01,Owls nap\n",
    );
    repo.run("doctor")
        .says("q.csv has 1 row that cannot be read");
}
