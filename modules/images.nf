// The strict parser of 25.04 refuses any include in a module that is itself included more than once.

def resolveContainerPath(name) {
    file(moduleDir.normalize().parent.resolve('containers/' + name).toString(), glob: false)
}

def getEnvironmentFile(environment) {
    resolveContainerPath("${environment}.yml").toString()
}

// The tag is a content digest, because -resume cannot detect an image rebuilt under the same tag.
// containers/images derives the same names.
def getImageName(name, environment, platform) {
    def overrides = platform.images instanceof List ? platform.images : "${platform.images ?: ''}".tokenize(',')
    def override = overrides.find { pair -> pair.trim().startsWith("${name}=") }
    def build_files = ['Dockerfile', 'install', "${environment}.yml"].collect { file_name -> resolveContainerPath("${file_name}").text }
    def suffix = "${platform.gpu}".toBoolean() && build_files[2].contains('pytorch') ? '-cuda' : ''
    def version = build_files.join().digest('SHA-256').take(12) + suffix
    if (override) {
        return override.trim().substring(name.size() + 1)
    }
    workflow.containerEngine == 'apptainer' && !platform.registry
        ? resolveContainerPath("sif/${environment}-${version}.sif").toString()
        : "${platform.registry ?: 'multiome-bench'}/${name}:${version}".toString()
}

// No image is published, so pulling one of these names could fetch a third party's image.
def requireImage(name, environment, platform) {
    def image_name = getImageName(name, environment, platform)
    def make_arguments = environment == 'core' ? '' : " METHODS=${environment}"
    def location_hint = "in ${projectDir}, or `multiome-bench images`"
    if (workflow.stubRun) {
        return null
    }
    if (image_name.startsWith('multiome-bench/') && workflow.containerEngine == 'docker') {
        def inspection = ['bash', '-c', 'docker image inspect --format . "$0" 2>&1', image_name].execute()
        def docker_output = inspection.text.trim()
        if (inspection.waitFor() != 0) {
            error("Docker has no image ${image_name}. Build it with `make images${make_arguments}${image_name.endsWith('-cuda') ? ' GPU=1' : ''}` ${location_hint}.\nOutput of Docker: ${docker_output}")
        }
    }
    if (image_name.endsWith('.sif') && !file(image_name, glob: false).exists()) {
        error("There is no ${image_name}. Build it with `make sif${make_arguments}` ${location_hint}, or set --registry.")
    }
}
