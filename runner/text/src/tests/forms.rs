//! One table, in the forms that people and programs save it.

use engine::Input;

use super::{assert_has, drain, fields, lines, read, stream};
use crate::limits::{FIELDS, RECORD_BYTES};
use crate::{TextOptions, TextSource, parse_encoding, parse_separator};

const CLEAN: &str = "1,138,北京,0.96\n2,139,,\n3,137,上海,5\n";
const ROWS: [&str; 3] = ["1/138/北京/0.96", "2/139//", "3/137/上海/5"];
const HEADER: &str = "line,00_number,01_address,02_base_cost\n";

fn bills() -> Input {
    fields(HEADER.trim_end())
}

fn encoded(name: &str) -> TextOptions {
    TextOptions { encoding: Some(name.to_owned()), ..TextOptions::default() }
}

/// The message of a failure, or the reason of the first reject.
#[track_caller]
fn objection(text: impl AsRef<[u8]>, input: &Input) -> String {
    read(text, input, &TextOptions::default())
        .map_or_else(|message| message, |outcome| outcome.rejects[0].reason.clone())
}

#[test]
fn every_form_gives_the_same_records() {
    let headed = format!("{HEADER}{CLEAN}");
    let each_line =
        |change: &dyn Fn(&str) -> String| headed.lines().map(|line| change(line) + "\n").collect::<String>();
    let forms = [
        (CLEAN.trim_end().to_owned(), 0),
        (format!("\u{FEFF}{CLEAN}"), 0),
        (CLEAN.replace('\n', "\r\n"), 0),
        (CLEAN.replace('\n', "\r"), 0),
        (CLEAN.replace('\n', "\n\n \t\n,,,\n\"\",\"\"\n"), 12),
        (format!("{CLEAN}\x1A"), 1),
        (CLEAN.replace(',', ";"), 0),
        (CLEAN.replace(',', "\t"), 0),
        (CLEAN.replace(',', "|"), 0),
        (CLEAN.replace(',', "\x01"), 0),
        (CLEAN.replace(',', ", "), 0),
        (CLEAN.replace('\n', ",\n"), 0),
        (format!("sep=;\n{}", CLEAN.replace(',', ";")), 1),
        (headed.to_uppercase(), 1),
        (format!("No.,Number , Address,Base Cost\n{CLEAN}"), 1),
        (format!(",number,address,basecost\n{CLEAN}"), 1),
        (format!("April's bills,,,\n\nExported,2014-04-01\n{headed}"), 4),
        (format!("{}{headed}", "\n".repeat(200)), 201),
        (format!("{HEADER}{}", CLEAN.replace("\n3", &format!("\n\u{FEFF}{HEADER}3"))), 2),
        (each_line(&|line| format!("\"{}\"", line.replace(',', "\",\""))), 1),
        (each_line(&|line| format!("\"{}\"", line.replace(',', "\", \""))), 1),
        (each_line(&|line| line.rsplit(',').collect::<Vec<_>>().join(";")), 1),
        (each_line(&|line| format!("note,{line},,")), 1),
    ];
    for (text, skipped) in forms {
        let outcome = read(&text, &bills(), &TextOptions::default()).unwrap();
        assert_eq!(outcome.rows(), ROWS, "{text:?}");
        assert_eq!((outcome.skipped, outcome.rejects), (skipped, vec![]), "{text:?}");
    }
}

#[test]
fn what_was_worked_out_is_told() {
    let text = "Bills\naddress;line;number;note;base cost\n北京;1;138;x;0.96\n";
    let notes = read(text, &bills(), &TextOptions::default()).unwrap().notes.join("\n");
    assert_has(&notes, &["in.txt: ", "';'", "header on line 2", "title", "in order", "\"note\""]);
    assert_eq!(read(CLEAN, &bills(), &TextOptions::default()).unwrap().notes, [""; 0]);
}

#[test]
fn encodings_give_the_same_records_and_fingerprint() {
    let utf16 =
        |bytes: fn(u16) -> [u8; 2]| format!("\u{FEFF}{CLEAN}").encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    let clean = read(CLEAN, &bills(), &TextOptions::default());
    assert_eq!(read(utf16(u16::to_le_bytes), &bills(), &TextOptions::default()), clean);
    assert_eq!(read(utf16(u16::to_be_bytes), &bills(), &encoded("gbk")), clean);
    assert_eq!(read(&utf16(u16::to_le_bytes)[2..], &bills(), &encoded("utf-16le")), clean);
    assert_eq!(read(encoding_rs::GBK.encode(CLEAN).0, &bills(), &encoded("cp936")), clean);
    let other = read(CLEAN.replace("138", "183"), &bills(), &TextOptions::default());
    assert_ne!(other.unwrap().fingerprint, clean.unwrap().fingerprint);
}

#[test]
fn bytes_that_do_not_decode_fail_with_their_line() {
    let gbk = [b"1,2,3,4\r\n\n", &*encoding_rs::GBK.encode(CLEAN).0].concat();
    assert_has(&objection(&gbk, &bills()), &["in.txt line 3", "--encoding"]);
    assert_has(&read([&gbk[..], b"4,1,\xB1"].concat(), &bills(), &encoded("gbk")).unwrap_err(), &["line 6", "GBK"]);
    assert_has(&objection(b"\xFF\xFEa\0\n\0\0\xD8b\0", &lines()), &["line 2", "UTF-16LE"]);
    assert_has(&objection(b"1\0,\x002\0", &bills()), &["--encoding utf-16le"]);
    assert_has(&objection(b"PK\x03\x04\x14\0", &bills()), &["workbook"]);
}

#[test]
fn what_is_ambiguous_names_its_option() {
    assert_has(&objection("a,b;c\n", &fields("one,two")), &["in.txt", "','", "';'", "--separator"]);
    assert_has(&objection("1 138 x 5\n", &bills()), &["1 field ", "--separator"]);
    assert_has(&objection(format!("Bills\nApril\n{CLEAN}"), &bills()), &["title", "--skip-lines 2"]);
    assert_has(&objection(format!("April bills,,,\n{CLEAN}"), &bills()), &["title", "--skip-lines 1"]);
    assert_has(&objection(format!("序号,号码,地址,费用\n{CLEAN}"), &bills()), &["--header", "--no-header"]);
    assert_has(&objection(format!("{CLEAN}{HEADER}{CLEAN}"), &bills()), &["line 4", "--skip-lines 3"]);
    assert_has(&objection("line,number,note,base cost\n1,2,3,4\n", &bills()), &["01_address", "--skip-lines 1"]);
    assert_has(&objection("line,number,address,address,base cost\n", &bills()), &["two columns for 01_address"]);
    assert_has(&objection("1,138,\",5\n2,139,\",6\n", &bills()), &["line 2", "--no-quotes", "--multiline"]);
}

#[test]
fn options_settle_it() {
    let rows = |text: &str, options: TextOptions| read(text, &bills(), &options).unwrap().rows();
    let plain = TextOptions::default;
    assert_eq!(rows(&format!("甲,乙,丙,丁\n{CLEAN}"), TextOptions { header: Some(true), ..plain() }), ROWS);
    assert_eq!(rows(&format!("\"a\nb,c,d,e\n{CLEAN}"), TextOptions { skip_lines: 2, ..plain() }), ROWS);
    assert_eq!(rows(&CLEAN.replace(',', "<>"), TextOptions { separator: Some("<>".into()), ..plain() }), ROWS);
    assert_eq!(rows("1, a, b, c", TextOptions { separator: Some(",".into()), ..plain() }), ["1/ a/ b/ c"]);
    assert_eq!(rows(HEADER, TextOptions { header: Some(false), ..plain() }), [HEADER.trim_end().replace(',', "/")]);
    assert_eq!(rows(&CLEAN.replace("\n2", "\n\u{FEFF}2"), TextOptions { no_quotes: true, ..plain() }), ROWS);
    let dittos = "1,138,\",5\n2,139,\",6\n";
    assert_eq!(rows(dittos, TextOptions { no_quotes: true, ..plain() }), ["1/138/\"/5", "2/139/\"/6"]);
    assert_eq!(rows(dittos, TextOptions { multiline: true, ..plain() }), ["1/138/,5\n2,139,/6"]);
}

#[test]
fn a_record_is_not_taken_for_a_header() {
    let columns = fields("HBASE_ROW_KEY,f:a,f:b");
    let outcome = |text: &str| read(text, &columns, &TextOptions::default()).unwrap();
    assert_eq!(outcome("r1,a,b\nr2,1,2\n").rows(), ["r1/a/b", "r2/1/2"]);
    assert_eq!(outcome("ann,x,y\nbob,a,b\n").rows(), ["ann/x/y", "bob/a/b"]);
    assert_eq!(outcome("B,user_id,A\n2,r1,1\n").rows(), ["r1/1/2"]);
    assert_has(&outcome("ann,a,b\nbob,c,d\n").rejects[0].reason, &["--no-header"]);
}

#[test]
fn a_bad_record_spoils_no_other() {
    let text = "1,a,b,c\n2,\"open,b,c\n3,a,b\n4,\"x,\"\"y\"\"\nz\",5\" disk,c\n5,a,b,c,\n6,\"a\"b,c,d\n7,a,b,\"c";
    let outcome = read(text, &bills(), &TextOptions::default()).unwrap();
    assert_eq!(outcome.rows(), ["1/a/b/c", "4/x,\"y\"\nz/5\" disk/c"]);
    assert_eq!(outcome.rejects.iter().map(|reject| reject.position.record).collect::<Vec<_>>(), [2, 3, 6, 7, 8]);
    assert_has(&outcome.rejects[0].reason, &["field 2", "--no-quotes"]);
    assert_has(&outcome.rejects[1].reason, &["3 fields", "4 are expected"]);
}

#[test]
fn two_stray_quotes_swallow_no_record() {
    let text = "\"1,a\",b,\"c,d\n2,b,c,d\nshort\n3,b,c,d\n4,b,5\",d\n5,b,c,d\n";
    assert_has(&objection(text, &bills()), &["line 5", "--no-quotes"]);
    let address = read("1,\"Main Street\nSpringfield, IL\"\n", &fields("key,address"), &TextOptions::default());
    assert_eq!(address.unwrap().rows(), ["1/Main Street\nSpringfield, IL"]);
}

#[test]
fn a_field_may_have_more_lines_than_the_sample() {
    let poem = "roses, violets, sugar, you\n".repeat(100);
    let outcome = read(format!("1,\"{poem}\",b,c\n{CLEAN}"), &bills(), &TextOptions::default()).unwrap();
    assert_eq!((outcome.records[0].2[1].as_str(), outcome.records[1].1), (poem.as_str(), 102));
}

#[test]
fn an_input_with_no_record_fails() {
    for text in ["", "\u{FEFF}", "\n\n,,,\n", HEADER] {
        assert_has(&objection(text, &bills()), &["in.txt has no record"]);
    }
}

#[test]
fn what_passes_a_limit_is_refused() {
    let failure = |origin| {
        let source = TextSource::new(origin, &fields(""), &TextOptions::default());
        format!("{:#}", source.and_then(|source| drain(&source, 1 << 20)).unwrap_err())
    };
    for lines in [0, 100] {
        let endless = std::io::Read::chain(std::io::Cursor::new("a,b\n".repeat(lines)), std::io::repeat(b'x'));
        let message = failure(crate::Origin::Stream { name: "in.txt".to_owned(), reader: Box::new(endless) });
        assert_has(&message, &[&format!("in.txt line {}", lines + 1), &format!("{} MiB", RECORD_BYTES >> 20)]);
    }
    let wide = "a,b\n".repeat(100) + &"x,".repeat(FIELDS);
    assert_has(&failure(stream("in.txt", wide)), &["line 101", &format!("{FIELDS} fields")]);
}

#[test]
fn separators_and_encodings_are_read_as_typed() {
    let typed = [(r"\t", "\t"), ("TAB", "\t"), (r"\001", "\x01"), (r"\x01", "\x01"), (r"\u0001", "\x01"), (r"\", r"\")];
    for (typed, separator) in typed.into_iter().chain([(r"|\t|", "|\t|"), (r"\\t", r"\t"), ("，", "，")]) {
        assert_eq!(parse_separator(typed).unwrap(), separator);
    }
    for typed in ["", r"\n", "\n", r"\x0a", r"\x1", r"\北", r"\9"] {
        assert!(parse_separator(typed).is_err(), "{typed}");
    }
    assert_eq!(parse_encoding("gb2312").unwrap(), "GBK");
    assert!(parse_encoding("klingon").is_err());
}
