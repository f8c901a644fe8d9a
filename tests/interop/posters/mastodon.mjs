// The Mastodon poster, against a stand-in that answers as the API's documentation says.
import assert from 'node:assert/strict'
import { copyFileSync, readFileSync } from 'node:fs'
import { test } from 'node:test'
import { commonTests, gateway, row } from './support.mjs'

const statuses = []
const uploads = []
// The status that each Idempotency-Key made. Mastodon keeps these for an hour.
const keys = new Map()
const refuse = (status, error) => Response.json({ error }, { status })

async function upload(request) {
  const form = await request.formData()
  const file = form.get('file')
  if (!/^(image|video)\//.test(file.type)) return refuse(422, 'Validation failed: File content type is invalid')
  // A picture is processed at once, and a video by the time that it has been asked for twice.
  const waits = file.type.startsWith('video/') ? 2 : 0
  uploads.push({ id: String(uploads.length), description: form.get('description') || null, bytes: await file.bytes(), waits })
  return attachment(uploads.at(-1), 202)
}

function attachment({ id, description, waits }, whileBusy) {
  return Response.json({ id, description, url: waits > 0 ? null : `${url}/files/${id}` }, { status: waits > 0 ? whileBusy : 200 })
}

async function publish(request) {
  const key = request.headers.get('Idempotency-Key')
  if (keys.has(key)) return Response.json(shown(keys.get(key)))
  const { status: text = '', media_ids = [], in_reply_to_id: parent } = await request.json()
  const media = media_ids.map((id) => uploads[id])
  if (!text && media.length === 0) return refuse(422, "Validation failed: Text can't be blank")
  if (text.length > 500) return refuse(422, 'Validation failed: Text is too long')
  if (media.some((it) => it.waits > 0)) return refuse(422, 'Files are still being processed')
  if (parent && !statuses[parent]) return refuse(404, 'Record not found')
  statuses.push({ id: String(statuses.length), text, parent, media, alts: media.map((it) => it.description ?? ''), at: new Date() })
  if (key) keys.set(key, statuses.at(-1))
  return Response.json(shown(statuses.at(-1)))
}

function shown({ id, text, parent, media, at }) {
  const media_attachments = media.map(({ id, description }) => ({ id, description }))
  return { id, url: `${url}/@bot/${id}`, content: `<p>${text}</p>`, in_reply_to_id: parent ?? null, created_at: at, media_attachments }
}

const { url, fail } = await gateway((request) => {
  if (request.headers.get('Authorization') !== 'Bearer token') return refuse(401, 'The access token is invalid')
  const { pathname } = new URL(request.url)
  const id = pathname.match(/\/(\d+)/)?.[1]
  switch (`${request.method} ${pathname.replace(/\/\d+/, '/:id')}`) {
    case 'GET /api/v1/accounts/verify_credentials':
      return Response.json({ id: '7' })
    case 'GET /api/v1/accounts/:id/statuses':
      return Response.json(statuses.slice(-40).reverse().map(shown))
    case 'GET /api/v1/statuses/:id/source':
      return Response.json({ id, text: statuses[id].text, spoiler_text: '' })
    case 'GET /api/v1/media/:id':
      uploads[id].waits--
      return attachment(uploads[id], 206)
    case 'POST /api/v2/media':
      return upload(request)
    case 'POST /api/v1/statuses':
      return publish(request)
    default:
      return refuse(404, 'Record not found')
  }
})

const posts = (word) => statuses.filter((status) => status.text.includes(word))
const network = {
  poster: 'post-mastodon.mjs',
  env: { MASTODON_URL: url, MASTODON_TOKEN: 'token' },
  wrongPassword: { MASTODON_TOKEN: 'wrong' },
  paths: { login: 'verify_credentials', upload: 'v2/media', write: 'v1/statuses' },
  passHours: () => keys.clear(),
  fail,
  posts,
}

test('a video is posted once it has been processed', async () => {
  copyFileSync('report.png', 'clip.mp4')
  await row(network, { text: 'Snails run', video: 'clip.mp4', alt: 'A snail' })(0)
  const [post] = posts('Snails')
  assert.deepEqual(post.alts, ['A snail'])
  assert.ok(readFileSync('clip.mp4').equals(post.media[0].bytes))
})

test('a file that the server cannot process exits 1', async () => {
  fail('v2/media', { status: 500 })
  await row(network, { text: 'Smudge', media: 'report.png' })(1)
  assert.deepEqual(posts('Smudge'), [])
})

test('a later row may repeat a text, and its key keeps it to one post', async () => {
  await row(network, { text: 'Good morning' })(0)
  await row(network, { text: 'Good morning' })(0)
  const send = row(network, { text: 'Good morning', repost: true })
  fail('v1/statuses', { status: 504, isDone: true })
  await send(74)
  await send(0)
  assert.equal(posts('Good morning').length, 3)
})

commonTests(network)
