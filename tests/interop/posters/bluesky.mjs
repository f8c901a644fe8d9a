// The Bluesky poster and the manual's first steps, against the real PDS.
import assert from 'node:assert/strict'
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs'
import { Server } from 'node:net'
import { resolve } from 'node:path'
import { test } from 'node:test'
import { TestNetworkNoAppView } from '@atproto/dev-env'
import { commonTests, gateway, row, run } from './support.mjs'

// The PDS and its directory of identities have no setting for their address, and would listen on every interface.
const listen = Server.prototype.listen
Server.prototype.listen = function (where, ...rest) {
  const port = typeof where === 'object' ? where.port : where
  return listen.call(this, port, '127.0.0.1', ...rest.filter((it) => typeof it === 'function'))
}

// Without an app view or a moderation service, the PDS has nobody else to call.
const alone = { bskyAppViewUrl: undefined, bskyAppViewDid: undefined, modServiceUrl: undefined, modServiceDid: undefined }
const { pds } = await TestNetworkNoAppView.create({ pds: alone })
const owner = pds.getAgent()
await owner.createAccount({ handle: 'owlbot.test', email: 'bot@example.com', password: 'the main password' })
const { password } = (await owner.com.atproto.server.createAppPassword({ name: 'kittyclaw' })).data

const { url, fail } = await gateway(async (request) => {
  const { pathname, search } = new URL(request.url)
  const headers = [...request.headers].filter(([name]) => ['authorization', 'content-type'].includes(name))
  const body = request.body && (await request.arrayBuffer())
  return fetch(pds.url + pathname + search, { method: request.method, headers, body })
})

async function posts(word) {
  const { records } = (await owner.com.atproto.repo.listRecords({ repo: owner.did, collection: 'app.bsky.feed.post' })).data
  return records
    .filter(({ value }) => value.text.includes(word))
    .sort((one, other) => one.value.createdAt.localeCompare(other.value.createdAt))
    .map(({ uri, value }) => ({ ...value, id: uri, parent: value.reply?.parent.uri, alts: value.embed?.images.map((it) => it.alt) ?? [] }))
}

const network = {
  poster: 'post-bluesky.mjs',
  env: { BLUESKY_SERVICE: url, BLUESKY_HANDLE: 'owlbot.test', BLUESKY_PASSWORD: password },
  wrongPassword: { BLUESKY_PASSWORD: 'wrong' },
  paths: { login: 'createSession', upload: 'uploadBlob', write: 'createRecord' },
  fail,
  posts,
}

test('the manual leads from an empty repository to a post with a picture', async () => {
  const page = readFileSync(`${process.env.KITTYCLAW_SOURCE}/docs/bots.md`, 'utf8')
  const blocks = (kind) => Array.from(page.matchAll(new RegExp('```' + kind + '\n([^]*?)```', 'g')), (match) => match[1])
  // The block that is left out names the owner's account, for which this test has its own.
  const [begin, stock, , send, restock] = blocks('sh')
  const home = resolve('home')
  mkdirSync(home)
  symlinkSync(process.env.KITTYCLAW_SOURCE, `${home}/kittyclaw`)
  writeFileSync(`${home}/.gitconfig`, '[user]\nname = Owner\nemail = owner@example.com\n')
  writeFileSync(`${home}/config`, blocks('toml')[0])
  // npm keeps the real home, which has its settings and its cache.
  const npm = `npm() { HOME=$REAL_HOME command npm "$@"; }`
  const script = [npm, begin, 'cp ~/config kittyclaw.toml', stock, send, 'kittyclaw receipt list --json', restock].join('\n')
  const done = await run(['sh', '-ec', script], { cwd: home, env: { ...network.env, HOME: home, REAL_HOME: process.env.HOME } })
  assert.equal(done.code, 0, done.stdout + done.stderr)

  const [post, ...others] = await posts('')
  assert.deepEqual([post.text, post.alts, others], ['Hello from my queue', ['A report of deploys and posts'], []])
  const blob = await owner.com.atproto.sync.getBlob({ did: owner.did, cid: post.embed.images[0].image.ref.toString() })
  assert.ok(readFileSync('report.png').equals(blob.data))
  assert.match(done.stdout, new RegExp(`"url": ?"https://bsky.app/profile/${owner.did}/post/${post.id.split('/').at(-1)}"`))
})

test('links, tags and known handles are marked by their bytes', async () => {
  await row(network, { text: '日本 https://example.com/a #owls @owlbot.test @nobody.test' })(0)
  const [{ text, facets }] = await posts('日本')
  const marked = facets.map(({ index, features: [it] }) => [
    Buffer.from(text).subarray(index.byteStart, index.byteEnd).toString(),
    it.uri ?? it.tag ?? it.did,
  ])
  assert.deepEqual(marked, [['https://example.com/a', 'https://example.com/a'], ['#owls', 'owls'], ['@owlbot.test', owner.did]])
})

test('tries that race leave one post', async () => {
  const env = { ...network.env, KITTYCLAW_POST_KEY: 'raced' }
  const input = JSON.stringify({ text: 'Hares race', row: {} })
  const tries = await Promise.all([1, 2, 3].map(() => run(['node', network.poster], { env, input })))
  assert.ok(tries.every(({ code }) => code === 0 || code === 74), JSON.stringify(tries))
  assert.equal((await posts('Hares')).length, 1)
})

commonTests(network)
