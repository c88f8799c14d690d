// As validators.py, for @atproto/lexicon. NODE_PATH names the node_modules that holds it.
const { readdirSync, readFileSync } = require('node:fs')
const { Lexicons } = require('@atproto/lexicon')

const [bundle, folder] = process.argv.slice(2)
const read = (root, ending) =>
  readdirSync(root, { recursive: true })
    .filter((name) => name.endsWith(ending))
    .map((name) => readFileSync(`${root}/${name}`, 'utf8'))
const lexicons = new Lexicons(read(folder, '.json').map((text) => JSON.parse(text)))

let count = 0
const start = performance.now()
for (const text of read(`${bundle}/records`, '.events.jsonl')) {
  for (const line of text.trim().split('\n')) {
    const { value } = JSON.parse(line)
    lexicons.assertValidRecord(value.$type, value)
    count += value.annotations.length
  }
}
console.log(Math.round((1000 * count) / (performance.now() - start)))
