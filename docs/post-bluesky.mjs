// Posts the row that `kittyclaw queue send` gives it to Bluesky. Copy it into your repository; see bots.md.
//
// Needs:  Node.js 22, and `npm install @atproto/api`
// Reads:  BLUESKY_HANDLE, BLUESKY_PASSWORD (an app password), and BLUESKY_SERVICE if your server is not bsky.social
// Exits:  0 posted, 1 refused, 74 may have been posted, 75 nothing was posted and a later try may work
import { createHash } from 'node:crypto'
import { readFileSync } from 'node:fs'
import { extname } from 'node:path'
import { json } from 'node:stream/consumers'
import { AtpAgent, RichText } from '@atproto/api'

const REFUSED = 1
const MAY_BE_POSTED = 74
const TRY_LATER = 75
const POSTS = 'app.bsky.feed.post'
const TYPES = { '.png': 'image/png', '.jpg': 'image/jpeg', '.jpeg': 'image/jpeg', '.webp': 'image/webp', '.gif': 'image/gif' }

function stop(code, message) {
  console.error(`post-bluesky: ${message}`)
  process.exit(code)
}

const setting = (name) => process.env[name] || stop(REFUSED, `${name} is not set`)
const list = (value) => [value].flat().filter(Boolean)

// The pictures of a row or of a thread's part. Each is a path, whose description is in `alt`, or a `{path, alt}`.
function picturesOf(part) {
  return [part.media, part.image, part.images, part.video].flatMap(list).map((item, n) => {
    const { path, alt = [part.alt].flat()[n] } = typeof item === 'string' ? { path: item } : item
    const type = TYPES[extname(path).toLowerCase()] ?? stop(REFUSED, `${path} is not a picture`)
    return { bytes: readFileSync(path), type, alt: alt ?? '' }
  })
}

// An account holds one record under each record key, so a key that follows from the post's key cannot be posted twice.
// A post's record key must be spelled as a timestamp. The leading 2 keeps that timestamp in the past.
function recordKey(postKey, n) {
  const hash = createHash('sha256').update(`${postKey}/${n}`).digest().subarray(0, 12)
  return '2' + Array.from(hash, (byte) => '234567abcdefghijklmnopqrstuvwxyz'[byte % 32]).join('')
}

// The post that an earlier try made, if there is one.
async function existing(agent, rkey) {
  try {
    return (await agent.com.atproto.repo.getRecord({ repo: agent.did, collection: POSTS, rkey })).data
  } catch (error) {
    if (error.error !== 'RecordNotFound') throw error
  }
}

// Uploads a part's pictures, and marks its links, tags and mentions. Nobody sees an upload until a post uses it.
async function prepare(agent, { text, pictures }) {
  const rich = new RichText({ text })
  await rich.detectFacets(agent)
  // The mention of an unknown handle has an empty DID, for which the server would refuse the post.
  const facets = rich.facets?.filter((facet) => facet.features.every((feature) => feature.did !== ''))
  const images = []
  for (const { bytes, type, alt } of pictures) {
    const upload = await agent.uploadBlob(bytes, { encoding: type })
    images.push({ image: upload.data.blob, alt })
  }
  const embed = images.length > 0 ? { $type: 'app.bsky.embed.images', images } : undefined
  return { $type: POSTS, text, facets, embed }
}

// The parts of the thread that are on the account, and whether a request to add one is still unanswered.
const posted = []
let isWriting = false

async function post(agent, postKey, parts) {
  // Everything is uploaded first, so that a bad picture cannot leave half a thread.
  const records = []
  for (const part of parts) records.push(await prepare(agent, part))
  for (const [n, record] of records.entries()) {
    const rkey = recordKey(postKey, n)
    let made = await existing(agent, rkey)
    if (!made) {
      record.createdAt = new Date().toISOString()
      if (n > 0) record.reply = { root: posted[0], parent: posted[n - 1] }
      isWriting = true
      made = (await agent.com.atproto.repo.createRecord({ repo: agent.did, collection: POSTS, rkey, record })).data
      isWriting = false
    }
    posted.push({ uri: made.uri, cid: made.cid })
  }
}

function exitCode(error) {
  if (posted.length > 0) return MAY_BE_POSTED
  if (error.status === 429) return TRY_LATER
  if (error.status >= 400 && error.status < 500) return REFUSED
  // After a timeout, a broken connection or a 5xx, the server may still have done what it was asked.
  return isWriting ? MAY_BE_POSTED : TRY_LATER
}

let login, postKey, parts, agent
try {
  login = { identifier: setting('BLUESKY_HANDLE').replace(/^@/, ''), password: setting('BLUESKY_PASSWORD') }
  postKey = setting('KITTYCLAW_POST_KEY')
  const { text, row } = await json(process.stdin)
  const thread = list(row.thread).map((part) => (typeof part === 'string' ? { text: part } : part))
  parts = [{ ...row, text }, ...thread].map((part) => ({ text: part.text ?? '', pictures: picturesOf(part) }))
  agent = new AtpAgent({
    service: process.env.BLUESKY_SERVICE || 'https://bsky.social',
    fetch: (request, options) => fetch(request, { ...options, signal: AbortSignal.timeout(60_000) }),
  })
} catch (error) {
  stop(REFUSED, error.message)
}

try {
  await agent.login(login)
  await post(agent, postKey, parts)
} catch (error) {
  const progress = posted.length > 0 ? `; ${posted.length} of the thread's ${parts.length} parts went out` : ''
  stop(exitCode(error), error.message + progress)
}
console.log(`https://bsky.app/profile/${agent.did}/post/${recordKey(postKey, 0)}`)
