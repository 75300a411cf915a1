// cache.js PORT MIB: holds so much data, and answers HTTP on loopback.
const ballast = Buffer.alloc(process.argv[3] << 20, "ballast ");
require("http").createServer((_, reply) => reply.end(`${ballast.length}`)).listen(process.argv[2], "127.0.0.1");
