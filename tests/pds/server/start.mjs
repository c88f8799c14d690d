// Runs the reference PDS and a PLC directory in memory, on loopback, until standard input closes.
// node start.mjs DATA_FOLDER [limits]     Prints the PDS's address. "limits" turns rate limits on.
import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { createServer } from 'node:net'
import { join } from 'node:path'
import { PDS } from '@atproto/pds'
import plc from '@did-plc/server'

const HOST = '127.0.0.1'
const [data, limits] = process.argv.slice(2)
process.stdin.on('end', () => process.exit()).resume()

// Neither service has a setting for the interface that it listens on.
async function listenLocally(service) {
  const { app } = service
  const anywhere = app.listen
  app.listen = (port) => anywhere.call(app, port, HOST)
  return (await service.start()).address().port
}

// The PDS writes its port into each account's DID document, so it must know it beforehand.
async function freePort() {
  const probe = createServer().listen(0, HOST)
  await once(probe, 'listening')
  const { port } = probe.address()
  await once(probe.close(), 'close')
  return port
}

const directory = await listenLocally(plc.PlcServer.create({ db: plc.Database.mock(), port: 0 }))
const secrets = ['jwtSecret', 'adminPassword', 'plcRotationKeyK256PrivateKeyHex']
const pds = await PDS.fromEnv({
  ...Object.fromEntries(secrets.map((name) => [name, randomBytes(32).toString('hex')])),
  blobstoreDiskLocation: join(data, 'blobs'),
  crawlers: [],
  dataDirectory: data,
  devMode: true,
  didPlcUrl: `http://localhost:${directory}`,
  hostname: 'localhost',
  inviteRequired: false,
  port: await freePort(),
  rateLimitsEnabled: limits === 'limits',
})
console.log(`http://${HOST}:${await listenLocally(pds)}`)
