include { getEnvironmentFile ; getImageName } from './images'
include { buildStageCommand } from './utils'

process FINGERPRINT {
    label 'small'
    conda { getEnvironmentFile('core') }
    container { getImageName('core', 'core', task.ext.platform) }

    input:
    val code_digest

    output:
    path 'fingerprints.json', emit: digests

    script:
    buildStageCommand('fingerprint', [:], task.cpus)

    stub:
    """
    echo '{"stages": {}, "methods": {}, "metrics": {}}' > fingerprints.json
    """
}
