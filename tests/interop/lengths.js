// lengths.js KITTYCLAW: compares `count = "x"` with twitter-text, on texts that mix links with what may end them.
const { spawnSync } = require("child_process");
const fs = require("fs");
const twitter = require("twitter-text");

const links = ["https://example.com/a", "http://example.org", "example.com", "example.co.jp/a_b?c=1", "https://example.com/a_(b)", "notes.txt"];
const before = ["See ", "(", "記事", "😀 "];
const after = ["", ".", ", and more", ")", "\u3000新しい記事#AI", "を公開しました。#AI", "。次", "!", " 👩‍👩‍👧"];
const texts = before.flatMap((start) => links.flatMap((link) => after.map((end) => start + link + end)));

fs.writeFileSync("kittyclaw.toml", '[queue.posts]\npath = "q.jsonl"\ncount = "x"\nmax_length = 1\nsimilarity = false\nalternation = false\n');
const differing = texts.filter((text) => {
  fs.writeFileSync("q.jsonl", JSON.stringify({ id: "a", plannedFor: "2099-01-01", text }) + "\n");
  const said = spawnSync(process.argv[2], ["--json", "queue", "check"], { encoding: "utf8" }).stdout;
  const length = twitter.parseTweet(text).weightedLength;
  return !JSON.parse(said).violations.some((it) => new RegExp(`\\b${length}\\b`).test(it.message));
});
console.log(`${texts.length - differing.length} of ${texts.length} lengths agree`, differing);
process.exit(differing.length ? 1 : 0);
