// What the tests of both posters share: a gateway that fails on request, and the tests that any poster must pass.
import assert from 'node:assert/strict'
import { execFile } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { createServer } from 'node:http'
import { buffer } from 'node:stream/consumers'
import { test } from 'node:test'

/** Runs a program to its end, and gives its exit code and output. */
export function run([program, ...args], { env, cwd, input = '' }) {
  return new Promise((resolve) => {
    const options = { cwd, env: { ...process.env, ...env }, timeout: 120_000 }
    const child = execFile(program, args, options, (_, stdout, stderr) => resolve({ code: child.exitCode, stdout, stderr }))
    child.stdin.on('error', () => {}).end(input)
  })
}

/**
 * Serves `answer`, which turns a Request into a Response, on loopback. `fail(path, how)` spoils one later request whose
 * path ends so: after `skip` good ones, it gets `status`, or a dropped connection. With `isDone`, it is carried out first.
 */
export async function gateway(answer) {
  let fault
  const server = createServer(async (incoming, outgoing) => {
    const { method, headers } = incoming
    const url = new URL(incoming.url, `http://${headers.host}`)
    const request = new Request(url, { method, headers, body: method === 'GET' ? undefined : await buffer(incoming) })
    const spoiled = fault && url.pathname.endsWith(fault.path) && fault.skip-- === 0 ? fault : undefined
    let response = !spoiled || spoiled.isDone ? await answer(request) : undefined
    if (spoiled && !spoiled.status) return outgoing.destroy()
    if (spoiled?.status > 500) response = new Response('<h1>Bad gateway</h1>', { status: spoiled.status, headers: { 'content-type': 'text/html' } })
    else if (spoiled) response = Response.json({ error: 'Spoiled' }, { status: spoiled.status })
    outgoing.writeHead(response.status, { 'content-type': response.headers.get('content-type') ?? 'text/plain' })
    outgoing.end(Buffer.from(await response.arrayBuffer()))
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  return { url: `http://127.0.0.1:${server.address().port}`, fail: (path, how) => (fault = { path, skip: 0, ...how }) }
}

/** A row with a key of its own. Each call of the result is one try at posting it, which must exit with `code`. */
export function row(network, fields) {
  const key = randomUUID()
  const input = JSON.stringify({ id: 'p1', plannedFor: new Date().toISOString(), text: fields.text, row: fields })
  return async (code, env) => {
    const done = await run(['node', network.poster], { env: { ...network.env, KITTYCLAW_POST_KEY: key, ...env }, input })
    assert.equal(done.code, code, done.stderr)
    return done
  }
}

/** The tests that hold for each network. `network.posts(word)` gives the account's posts that have the word, oldest first. */
export function commonTests(network) {
  const { fail, paths, posts } = network
  const texts = async (word) => (await posts(word)).map((post) => post.text)

  test('a second try posts nothing, and gives the same URL', async () => {
    const send = row(network, { text: 'Gravel is loud' })
    const first = await send(0)
    assert.match(first.stdout, /^https?:\S+\n$/)
    assert.equal((await send(0)).stdout, first.stdout)
    assert.deepEqual(await texts('Gravel'), ['Gravel is loud'])
  })

  test('a picture without a text is a post, each time', async () => {
    const before = (await posts('')).length
    for (const _ of [1, 2]) await row(network, { text: '', media: 'report.png' })(0)
    assert.deepEqual((await posts('')).slice(before).map((post) => [post.text, post.alts]), [['', ['']], ['', ['']]])
  })

  test('an outage or a rate limit exits 75, and posts nothing', async () => {
    const send = row(network, { text: 'Pears float', media: ['report.png'] })
    for (const [path, status] of [[paths.login, 503], [paths.login, 429], [paths.upload, undefined], [paths.write, 429]]) {
      fail(path, { status })
      await send(75)
    }
    assert.deepEqual(await texts('Pears'), [])
  })

  test('a wrong password or a bad row exits 1, and posts nothing', async () => {
    await row(network, { text: 'Owls nap' })(1, network.wrongPassword)
    await row(network, { text: 'Owls nap'.repeat(80) })(1)
    assert.match((await row(network, { text: 'Owls nap', thread: [{ text: 'Owls', media: 'lost.png' }] })(1)).stderr, /lost\.png/)
    assert.deepEqual(await texts('Owls'), [])
  })

  test('a lost answer exits 74, and the next try leaves one post', async () => {
    for (const [text, how] of [['Wicks', { status: 504, isDone: true }], ['Lamps', { isDone: true }], ['Moss', { status: 504 }]]) {
      const send = row(network, { text })
      fail(paths.write, how)
      await send(74)
      network.passHours?.()
      await send(0)
      assert.deepEqual(await texts(text), [text])
    }
  })

  test('half a thread exits 74, and the next try finishes it', async () => {
    const second = { text: 'Kettles 2', media: [{ path: 'report.png', alt: 'Steam' }] }
    const send = row(network, { text: 'Kettles 1', media: ['report.png'], alt: 'A kettle', thread: [second, 'Kettles 3'] })
    fail(paths.write, { status: 429, skip: 1 })
    assert.match((await send(74)).stderr, /1 of the thread's 3 parts/)
    network.passHours?.()
    await send(0)
    const thread = await posts('Kettles')
    assert.deepEqual(
      thread.map(({ text, alts, parent }) => [text, alts, parent]),
      [['Kettles 1', ['A kettle'], undefined], ['Kettles 2', ['Steam'], thread[0].id], ['Kettles 3', [], thread[1].id]],
    )
  })
}
