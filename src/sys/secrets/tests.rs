use super::*;

#[test]
fn compared_text_loses_only_what_is_certain_to_be_a_password() {
    #[rustfmt::skip]
        let table = [
            ("postgres://app:postgres@db/postgres", "postgres://app:***@db/postgres"),
            ("postgres://me@host:wal'nut==@db/a@b", "postgres://me@host:***@db/a@b"),
            ("Server=db;Password=a walnut;Port=1",  "Server=db;Password=***;Port=1"),
            ("host=db password=walnut user=app",    "host=db password=*** user=app"),
        ];
    for (typed, stored) in table {
        assert_eq!(mask_certain_passwords(typed), stored);
    }
    for whole in [
        "https://npm.test:4873/v1/app@latest",
        "https://x.test/doc?at=10:15:00Z&by=ann@x.test",
        "https://x.test/?pageToken=1001",
        "git+ssh://git.test:team/site.git@main",
        "postgres://h1:5432,h2:5432/orders?user=ann@corp",
        "{'url':'https://ci.test:8443','rev':'41','by':'ann@x.test'}",
        "docker://app:1.2.3@sha512:ab",
        "ticket:1234@jira",
        "pwd=/srv/releases/41",
        "reset-password=1.4.0",
    ] {
        assert_eq!(mask_certain_passwords(whole), whole);
    }
}

#[test]
fn credentials_and_queries_go_and_the_rest_stays() {
    for (typed, shown) in [
        (
            "https://u:p@example.com/a?key=k#top",
            "https://example.com/a?***",
        ),
        ("https://u:p/q@example.com/", "https://example.com/"),
        ("https://example.com/@name", "https://example.com/@name"),
        ("https://example.com?to=a@b", "https://example.com?***"),
        ("u:p@example.com/a?key=k", "example.com/a?***"),
        ("git@example.com:site.git", "git@example.com:site.git"),
        ("why?", "why?"),
    ] {
        assert_eq!(mask_url(typed), shown);
    }
    assert_eq!(
        mask_urls_in(r#"{"a":"see \"https:\/\/x.test\/?k=1\u0026b=2\"","b":"https:\/\/x.test"}"#),
        r#"{"a":"see \"https://x.test/?***\"","b":"https:\/\/x.test"}"#
    );
}

const TOKEN: &str = "tok-Zq81";

#[rustfmt::skip]
const HARMLESS: [&str; 24] = [
    "(https://cdn.test/react@18/umd/react.js)", "[https://cdn.test/@scope/pkg@1.2.3]", "<https://x.test/a@b>",
    "http://localhost:3000/react@18/x.js", "http://web:8080/a@b", "http://[::1]:8080/a@b", "url=https://x.test/a@2x.png,",
    "https://x.test/search?q=rust&page=2", "https://x.test?author=ann@x.test", "ssh://git@x.test:22/site.git",
    "https://ann@x.test/site.git", "https://x.test,ann@x.test", "docker://registry:5000/app@sha256:ab12",
    "postgres://db:5432/orders?user=ann@corp", r"https:\/\/x.test\/a@b", "git@x.test:site.git",
    "--password-stdin registry", "the --token flag", "--no-password database", "the bearer always pays",
    "Bearer token expired", "--- PASS: TestDeploy", "docker run -u 1000:1000", "終わりました。",
];

#[rustfmt::skip]
const SECRETS: [(&str, &str); 18] = [
    ("['--password', 'walnut', '-v']",   "['--password', '***', '-v']"),
    (r#"["--token","walnut"]"#,          r#"["--token","***"]"#),
    ("--password\u{a0}walnut",           "--password\u{a0}***"),
    ("Bearer\u{a0}walnut",               "Bearer\u{a0}***"),
    ("--password walnut",                "--password ***"),
    ("--api-key 'a walnut'",             "--api-key '***'"),
    ("--db-pass=walnut",                 "--db-pass=***"),
    ("-token\twalnut",                   "-token\t***"),
    ("curl -u ann:walnut",               "curl -u ann:***"),
    ("(Bearer walnut)",                  "(Bearer ***)"),
    ("'authorization: Basic walnut=='",  "'authorization: Basic ***'"),
    ("X-Api-Key: walnut",                "X-Api-Key: ***"),
    (r#"{"token":"walnut","n":1}"#,      r#"{"token":"***","n":1}"#),
    ("(https://a:walnut@x.test/b@1)",    "(https://a:***@x.test/b@1)"),
    ("https://a:wal/walnut@x.test",      "https://a:***@x.test"),
    ("redis://:walnut@cache",            "redis://:***@cache"),
    ("https://walnut0123456789@x.test",  "https://***@x.test"),
    ("v1-tok-Zq81-end",                  "v1-***-end"),
];

fn masker() -> Masker {
    Masker::default().with([TOKEN.into()])
}

#[test]
fn a_message_loses_each_kind_of_secret_and_nothing_else() {
    for (typed, stored) in SECRETS {
        assert_eq!(masker().message(typed), stored);
    }
}

#[test]
fn a_printed_url_loses_a_query_that_may_hold_a_key() {
    for (printed, kept) in [
        (
            "(https://x.test/a@1?v=2&sig=abc).",
            "(https://x.test/a@1?***).",
        ),
        ("https://x.test/?token=walnut", "https://x.test/?***"),
        ("http://my_app/?x=0123456789abcdef0", "http://my_app/?***"),
    ] {
        assert_eq!(masker().printed(printed), kept);
    }
}

#[test]
fn harmless_text_is_unchanged_and_no_secret_among_it_survives() {
    let mut rng = fastrand::Rng::with_seed(31);
    let masker = masker();
    for _ in 0..1000 {
        let mut words =
            Vec::from_iter((0..rng.usize(1..6)).map(|_| HARMLESS[rng.usize(..HARMLESS.len())]));
        let gap = [" ", "\n", "\t"][rng.usize(..3)];
        let harmless = words.join(gap);
        words.insert(
            rng.usize(..=words.len()),
            SECRETS[rng.usize(..SECRETS.len())].0,
        );
        for mask in [Masker::message, Masker::printed, Masker::log_line] {
            assert_eq!(mask(&masker, &harmless), harmless);
            let masked = mask(&masker, &words.join(gap));
            assert!(
                !masked.contains("walnut") && !masked.contains(TOKEN),
                "{masked}"
            );
        }
    }
}

#[test]
fn masking_twice_equals_masking_once() {
    let pieces = Vec::from_iter(
        r#"https :// :\/\/ : @ / ? & = ; , " ' \ ( ) { * *** é x.test 80 walnut password --token Bearer Authorization -u sig tok-Zq81"#
            .split(' ')
            .chain([" ", " ", "\n", "https://", "Bearer "]),
    );
    let mut rng = fastrand::Rng::with_seed(32);
    let masker = masker();
    for _ in 0..10_000 {
        let text =
            String::from_iter((0..rng.usize(..16)).map(|_| pieces[rng.usize(..pieces.len())]));
        for mask in [
            Masker::message,
            Masker::printed,
            Masker::log_line,
            Masker::name,
        ] {
            let once = mask(&masker, &text);
            assert_eq!(mask(&masker, &once), once, "{text:?}");
        }
    }
}
