// Posts the row that `kittyclaw queue send` gives it to Mastodon. Copy it into your repository; see bots.md.
//
// Needs:  Node.js 22, and `npm install masto`
// Reads:  MASTODON_URL, and MASTODON_TOKEN with the scopes read:accounts, read:statuses, write:media and write:statuses
// Exits:  0 posted, 1 refused, 74 may have been posted, 75 nothing was posted and a later try may work
import { readFileSync } from 'node:fs'
import { basename, extname } from 'node:path'
import { json } from 'node:stream/consumers'
import { createRestAPIClient } from 'masto'

const REFUSED = 1
const MAY_BE_POSTED = 74
const TRY_LATER = 75
const DAY = 24 * 60 * 60 * 1000
const TYPES = {
  '.png': 'image/png', '.jpg': 'image/jpeg', '.jpeg': 'image/jpeg', '.webp': 'image/webp', '.gif': 'image/gif',
  '.mp4': 'video/mp4', '.mov': 'video/quicktime', '.webm': 'video/webm',
}

function stop(code, message) {
  console.error(`post-mastodon: ${message}`)
  process.exit(code)
}

const setting = (name) => process.env[name] || stop(REFUSED, `${name} is not set`)
const list = (value) => [value].flat().filter(Boolean)

// The media of a row or of a thread's part. Each is a path, whose description is in `alt`, or a `{path, alt}`.
function mediaOf(part) {
  return [part.media, part.image, part.images, part.video].flatMap(list).map((item, n) => {
    const { path, alt = [part.alt].flat()[n] } = typeof item === 'string' ? { path: item } : item
    const type = TYPES[extname(path).toLowerCase()] ?? stop(REFUSED, `${path} is not a picture or a video`)
    return { file: new File([readFileSync(path)], basename(path), { type }), description: alt ?? '' }
  })
}

// Mastodon forgets an Idempotency-Key after an hour, so a later try must look for its post on the account. These are
// the statuses that an earlier try could have made: the latest 40, back to the row's label.
async function candidates(masto, { plannedFor, row }) {
  const account = await masto.v1.accounts.verifyCredentials()
  // A row that is meant to repeat a text cannot be known by that text.
  if (row.repost) return []
  // Without a label, a text is still unique for the week in which kittyclaw holds back its repeats.
  const since = plannedFor ? Date.parse(plannedFor) : Date.now() - 6 * DAY
  const latest = await masto.v1.accounts.$select(account.id).statuses.list({ limit: 40, excludeReblogs: true })
  return latest.filter((status) => Date.parse(status.createdAt) >= since)
}

// The one of `statuses` that has a part's text and descriptions, and that replies to `parent`.
async function existing(masto, statuses, { text, media }, parent) {
  const words = (body, files) => [body, ...files.map((file) => file.description ?? '')].map((it) => it.trim()).join('\0')
  const wanted = words(text, media)
  // One picture without any words cannot be told from another.
  if (!wanted.replaceAll('\0', '')) return
  for (const status of statuses.filter((status) => (status.inReplyToId ?? undefined) === parent?.id)) {
    const source = await masto.v1.statuses.$select(status.id).source.fetch()
    if (words(source.text, status.mediaAttachments) === wanted) return status
  }
}

// The parts of the thread that are on the account, and what the request that is still unanswered was for.
const posted = []
let stage = 'reading'

async function post(masto, postKey, offer, parts) {
  const statuses = await candidates(masto, offer)
  for (const part of parts) {
    const found = await existing(masto, statuses, part, posted.at(-1))
    if (!found) break
    posted.push(found)
  }
  // Everything is uploaded first, so that a bad picture cannot leave half a thread. The SDK waits for the processing.
  stage = 'uploading'
  const drafts = []
  for (const { text, media } of parts.slice(posted.length)) {
    const mediaIds = []
    for (const upload of media) mediaIds.push((await masto.v2.media.create(upload)).id)
    drafts.push({ status: text, mediaIds })
  }
  stage = 'writing'
  for (const draft of drafts) {
    const requestInit = { headers: { 'Idempotency-Key': `${postKey}/${posted.length}` } }
    posted.push(await masto.v1.statuses.create({ ...draft, inReplyToId: posted.at(-1)?.id }, { requestInit }))
  }
}

function exitCode({ statusCode }) {
  if (posted.length > 0) return MAY_BE_POSTED
  if (statusCode === 429) return TRY_LATER
  if (statusCode >= 400 && statusCode < 500) return REFUSED
  // Mastodon answers 500 to a file of which it cannot make a thumbnail, and waiting does not mend that.
  if (statusCode === 500 && stage === 'uploading') return REFUSED
  // After a timeout, a broken connection or a 5xx, the server may still have done what it was asked.
  return stage === 'writing' ? MAY_BE_POSTED : TRY_LATER
}

let masto, postKey, offer, parts
try {
  const url = setting('MASTODON_URL')
  if (!/^https?:\/\//.test(url)) stop(REFUSED, 'MASTODON_URL must begin with https://')
  masto = createRestAPIClient({ url: new URL(url).href, accessToken: setting('MASTODON_TOKEN'), timeout: 60_000 })
  postKey = setting('KITTYCLAW_POST_KEY')
  offer = await json(process.stdin)
  const thread = list(offer.row.thread).map((part) => (typeof part === 'string' ? { text: part } : part))
  parts = [{ ...offer.row, text: offer.text }, ...thread].map((part) => ({ text: part.text ?? '', media: mediaOf(part) }))
} catch (error) {
  stop(REFUSED, error.message)
}

try {
  await post(masto, postKey, offer, parts)
} catch (error) {
  const progress = posted.length > 0 ? `; ${posted.length} of the thread's ${parts.length} parts went out` : ''
  stop(exitCode(error), error.message + progress)
}
console.log(posted[0].url ?? posted[0].uri)
