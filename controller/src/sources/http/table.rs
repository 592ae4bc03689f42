//! Records from CSV.

use csv::{ReaderBuilder, StringRecord, Trim};

use crate::sources::mapping::{Field, Mapper};

pub(super) fn map(text: &str, delimiter: u8, mapper: &mut Mapper<'_>) -> Result<(), String> {
    // The reader would take the rest of the table for one cell, and those records would seem to be gone.
    if text.matches('"').count() % 2 == 1 {
        return Err("the table has a quote that is never closed; a quote in a cell is written twice".into());
    }
    let mut reader =
        ReaderBuilder::new().delimiter(delimiter).trim(Trim::All).flexible(true).from_reader(text.as_bytes());
    let header = reader.headers().map_err(describe)?.clone();
    check_header(&header, text, mapper)?;
    for (row, number) in reader.records().zip(2..) {
        let row = row.map_err(describe)?;
        // Spreadsheets save rows that were once used.
        if row.iter().all(str::is_empty) {
            continue;
        }
        if row.len() != header.len() {
            return Err(format!(
                "row {number} of the table has {} cells, and its first has {}",
                row.len(),
                header.len()
            ));
        }
        if has_swallowed_rows(&row, delimiter) {
            return Err(format!(
                "a quoted cell in row {number} of the table holds whole rows; a quote in a cell is written twice"
            ));
        }
        mapper.add(|name| match header.iter().position(|column| column == name).and_then(|place| row.get(place)) {
            None => Field::Absent,
            Some("") => Field::Null,
            Some(value) => Field::Value(value.into()),
        })?;
    }
    Ok(())
}

fn check_header(header: &StringRecord, text: &str, mapper: &Mapper<'_>) -> Result<(), String> {
    let id = &mapper.mapping.collector_id_field;
    let count = |name: &str| header.iter().filter(|column| *column == name).count();
    if let Some(name) = mapper.mapping.attribute_fields.values().chain([id]).find(|name| count(name) > 1) {
        return Err(format!("the table has two columns named {name:?}"));
    }
    if count(id) == 1 {
        return Ok(());
    }
    let hint = if text.trim_start_matches('"').starts_with("sep=") {
        "; it starts with Excel's sep= line, so remove that and set delimiter"
    } else if text.starts_with("#TYPE") {
        "; it starts with PowerShell's #TYPE line, so export it with -NoTypeInformation"
    } else if header.len() == 1 {
        "; it is one column, so check delimiter"
    } else {
        ""
    };
    Err(format!("the first line of the table has no column {id:?}{hint}"))
}

/// Whether a cell spans lines that would each be a whole row without its quotes, as after two stray ones.
fn has_swallowed_rows(row: &StringRecord, delimiter: u8) -> bool {
    let delimiters_in_row = row.len() - 1;
    row.iter().enumerate().any(|(column, cell)| {
        if !cell.contains(['\n', '\r']) {
            return false;
        }
        let lines = cell.split(['\n', '\r']).filter(|line| !line.trim().is_empty());
        let counts: Vec<usize> = lines.map(|line| line.matches(char::from(delimiter)).count()).collect();
        let [first, whole @ .., last] = &counts[..] else { return false };
        *first == delimiters_in_row - column && *last == column && whole.iter().all(|count| *count == delimiters_in_row)
    })
}

/// The reader's own message can quote a cell.
fn describe(error: csv::Error) -> String {
    let line = error.position().map_or(0, csv::Position::record) + 1;
    format!("row {line} of the table cannot be read")
}
