shardq_folder(sqs shardq_gateway shardq_json PkgConfig::crypto PkgConfig::jansson PkgConfig::xxhash)
