//! Seeded weeks of outages, wrong passwords and gateway timeouts, judged by what two servers received.

use std::sync::{Arc, Mutex};

use serde_json::Value;

use crate::queue::pushing::{day, hub_with, stock};
use crate::support::Repo;
use crate::support::server::Server;

const ROWS: usize = 10;
/// The last day on which anything goes wrong.
const LAST_ROUGH_DAY: usize = 7;

/// A poster that uses the exit codes as the manual says.
const POSTER: &str = r#"command = ['sh', '-c', '''
    case $(curl -s -m 30 -o /dev/null -w '%{http_code}' --data-binary @- "$(cat ../url-$KITTYCLAW_TARGET)") in
        200) exit 0 ;; 503) exit 75 ;; 504) exit 74 ;; *) exit 1 ;;
    esac''']"#;

#[derive(Debug, Clone, Copy, PartialEq, Default)]
enum Weather {
    #[default]
    Fine,
    Outage,
    WrongPassword,
    /// The gateway times out, before or after the post is taken.
    Timeout {
        is_taken: bool,
    },
}

#[derive(Default)]
struct Account {
    weather: Weather,
    /// The id of each post that was taken.
    posts: Vec<String>,
}

struct Network {
    name: &'static str,
    account: Arc<Mutex<Account>>,
    _server: Server,
}

impl Network {
    fn start(name: &'static str, home: &Repo) -> Self {
        let account = Arc::new(Mutex::new(Account::default()));
        let shared = account.clone();
        let server = Server::new(move |request, _| {
            let mut account = shared.lock().unwrap();
            let (status, is_taken) = match account.weather {
                Weather::Fine => (200, true),
                Weather::Outage => (503, false),
                Weather::WrongPassword => (401, false),
                Weather::Timeout { is_taken } => (504, is_taken),
            };
            if is_taken {
                account
                    .posts
                    .push(request.json()["id"].as_str().unwrap().into());
            }
            status.into()
        });
        home.write(&format!("url-{name}"), &server.url);
        Self {
            name,
            account,
            _server: server,
        }
    }

    fn posts(&self) -> Vec<String> {
        self.account.lock().unwrap().posts.clone()
    }

    /// Moves on to the weather of day `number`, and returns it. Outages and wrong passwords tend to last.
    fn next_day(&self, number: usize, rng: &mut fastrand::Rng) -> Weather {
        let mut account = self.account.lock().unwrap();
        account.weather = match (account.weather, rng.u8(..8)) {
            _ if number > LAST_ROUGH_DAY => Weather::Fine,
            (lasting @ (Weather::Outage | Weather::WrongPassword), 0..5) => lasting,
            (_, 0) => Weather::Outage,
            (_, 1 | 2) => Weather::WrongPassword,
            (_, 3 | 5) => Weather::Timeout {
                is_taken: rng.bool(),
            },
            _ => Weather::Fine,
        };
        account.weather
    }
}

/// The command in `advice` that an owner would run, after a look at the account if the advice asks for one.
fn advised_command(advice: &str, networks: &[Network]) -> Option<String> {
    let quoted = Vec::from_iter(advice.split('`').skip(1).step_by(2));
    let [done, release] = quoted[..] else {
        return advice
            .rfind("kittyclaw ")
            .map(|start| advice[start..].into());
    };
    let words = Vec::from_iter(done.split(' '));
    let network = networks
        .iter()
        .find(|network| network.name == words[5])
        .unwrap();
    let is_there = network.posts().iter().any(|id| id == words[3]);
    Some(if is_there { done } else { release }.into())
}

/// Does what `status` advises until it has nothing new to say, and pushes the result.
fn follow_hints(owner: &Repo, networks: &[Network]) {
    owner.git("pull -q");
    let mut followed = Vec::new();
    while let Value::String(advice) = &owner.json("status")["queues"][0]["advice"]
        && let Some(command) = advised_command(advice, networks)
        && !command.contains("FILE")
        && !followed.contains(&command)
    {
        owner.sh(&command).exits(0);
        followed.push(command);
    }
    owner.commit("Follow the hints");
    owner.git("push -q");
}

fn live_through(seed: u64) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let hub = hub_with(
        &format!("targets = ['sky', 'toot']\nmax_failures = 1\n{POSTER}"),
        &stock(ROWS),
    );
    let networks = ["sky", "toot"].map(|name| Network::start(name, &hub.sibling("")));
    let owner = hub.clone_to("owner", "");
    let runners = ["one", "two"].map(|name| hub.clone_to(name, "--depth 1"));
    let mut expected = Vec::from_iter((1..=ROWS).map(|number| format!("p{number}")));

    for number in 1..=28 {
        let before = networks
            .each_ref()
            .map(|network| (network.next_day(number, &mut rng), network.posts().len()));
        // A row that is set aside waits for the owner, so only the others are owed.
        let rows = day(&owner, number, "08:00").json("queue project");
        let is_owed = |network: &Network| {
            rows.as_array().unwrap().iter().any(|row| {
                row["skip"].is_null()
                    && !network
                        .posts()
                        .contains(&row["id"].as_str().unwrap().into())
            })
        };
        let owed = networks.each_ref().map(is_owed);
        day(&runners[rng.usize(..2)], number, "09:01").run("queue send --push");
        if rng.u8(..4) == 0 {
            day(&runners[rng.usize(..2)], number, "09:03").run("queue send --push");
        }
        for ((network, (weather, had)), is_owed) in networks.iter().zip(before).zip(owed) {
            let sent = network.posts().len() - had;
            assert!(
                sent <= 2,
                "seed {seed}, day {number}: {} got {sent} posts",
                network.name
            );
            assert!(
                sent > 0 || weather != Weather::Fine || !is_owed,
                "seed {seed}, day {number}: {} missed its slot",
                network.name
            );
        }
        follow_hints(&day(&owner, number, "12:00"), &networks);
        if owner.read("q.jsonl").is_empty() {
            break;
        }
    }

    expected.sort();
    for network in &networks {
        let mut posts = network.posts();
        posts.sort();
        assert_eq!(posts, expected, "seed {seed}: {}", network.name);
    }
}

#[test]
fn each_network_gets_each_row_once_and_a_healthy_one_misses_no_slot() {
    (0..4).for_each(live_through);
}
